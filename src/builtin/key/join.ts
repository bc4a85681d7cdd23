import { fleetOf } from '../../client/fleet-calls.js';
import { secondsIn } from '../../core/duration.js';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { joinTokenId } from '../../protocol/crypto/join-token.js';
import { CREATE_JOIN_TOKEN, LIST_JOIN_TOKENS, REVOKE_JOIN_TOKEN } from '../../protocol/operator/commands.js';
import { Dict, dict } from '../../value/value.js';

const LONGEST_LIFE_SECONDS = 366 * 86_400;
const MOST_USES = 100_000;
const LONGEST_MATCH = 4096;

function timeOf(milliseconds: number): string {
  return new Date(milliseconds).toISOString().replace(/\.\d+Z/, 'Z');
}

export const runners: FunctionTable = {
  create: defineFunction({
    summary: "Make a token that gets a new minion's key accepted. It is shown only this once.",
    params: {
      match: p.strings('Globs for the IDs that it admits, as a list or with commas.'),
      uses: p.int('How many keys it admits.').default(1),
      ttl: p.str('How long it lasts, such as 90s, 30m, 2h or 1d.').default('1h'),
    },
    examples: ["salt-run join.create 'web*' uses=1 ttl=1h"],
    run: async ({ match: globs, uses, ttl }, ctx) => {
      const listed = globs.flatMap((glob) => glob.split(',')).map((glob) => glob.trim());
      const [match, seconds] = [listed.filter(Boolean).join(), secondsIn(ttl)];
      if (match === '' || match.length > LONGEST_MATCH || /\p{Cc}/u.test(match)) {
        throw new ArgumentError(
          `match takes globs such as 'web*', on one line of at most ${LONGEST_MATCH} characters.`,
        );
      }
      if (uses < 1 || uses > MOST_USES) throw new ArgumentError(`uses must be from 1 to ${MOST_USES}, not ${uses}.`);
      if (!(seconds > 0 && seconds <= LONGEST_LIFE_SECONDS)) {
        throw new ArgumentError(`ttl takes a duration such as 90s, 30m, 2h or 1d, of at most 366d; not '${ttl}'.`);
      }
      const { token, id, expires } = await fleetOf(ctx).ask(CREATE_JOIN_TOKEN, { match, uses, seconds });
      return dict({ token, id, expires: timeOf(expires) });
    },
  }),
  list: defineFunction({
    summary:
      'List the join tokens by ID, with the minions that each has admitted. One stays for a week after it expires.',
    params: {},
    examples: ['salt-run join.list'],
    run: async (_, ctx) =>
      new Dict(
        (await fleetOf(ctx).ask(LIST_JOIN_TOKENS, {})).map(({ id, match, uses, expires, user, revoked, minions }) => {
          const left = uses - minions.length;
          const ended = left <= 0 ? 'used up' : expires <= Date.now() && 'expired';
          const status = revoked ? 'revoked' : ended || 'valid';
          return [
            id,
            dict({ status, match, uses, uses_left: left, expires: timeOf(expires), user, minions: [...minions] }),
          ];
        }),
      ),
  }),
  revoke: defineFunction({
    summary: 'Stop a join token from admitting any more keys. Those that it has admitted stay accepted.',
    params: { id: p.str('Its ID, as `join.list` shows it.') },
    examples: ['salt-run join.revoke j4f1c09ab2de'],
    run: async (a, ctx) => {
      const id = joinTokenId(a.id);
      if (await fleetOf(ctx).ask(REVOKE_JOIN_TOKEN, { id })) return true;
      throw new CommandError(`There is no join token ${id || 'with that ID'}. See salt-run join.list.`);
    },
  }),
};
