import { redactUrl } from '../../core/redact.js';
import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { keywordsFor, perform } from '../../plugin/perform.js';
import { defineState, failed, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { canRun, option, safe, toolFailure } from '../../system/command/tool.js';
import { type Dict, dict } from '../../value/value.js';
import { gemCommand, gemParams, installParams, tryGem } from './gem.js';

const { ruby, user, gem_bin } = gemParams;
const name = safe.operand('The gem');
const sourceParams = { name: safe.location("The server's URL"), ruby, user };

interface Target {
  readonly name: string;
  readonly ruby: string | null;
  readonly user: string | null;
  readonly gem_bin?: string | null;
  readonly version?: string | null;
}

function keywordsOf(a: Target): Dict {
  return dict({ ruby: a.ruby, runas: a.user, gem_bin: a.gem_bin });
}

/** An earlier state may yet provide Ruby or the user, and until then there are no gems. */
async function hasRuby(ctx: Context, a: Target): Promise<boolean> {
  return canRun(ctx, (await gemCommand(ctx, { ...a, runas: a.user })).words[0], a.user);
}

/** RubyGems judges the version itself, so every kind of requirement is understood. */
async function isInstalled(ctx: Context, a: Target): Promise<boolean> {
  if (!(await hasRuby(ctx, a))) return false;
  const question = ['list', '--installed', '--exact', a.name, ...option('--version', a.version || null)];
  const result = await tryGem(ctx, { ...a, runas: a.user }, question);
  const answer = /^(true|false)$/m.exec(result.stdout)?.[0];
  if (answer === undefined) throw toolFailure('gem', result);
  return answer === 'true';
}

async function hasSource(ctx: Context, a: Target): Promise<boolean> {
  const listed = (await hasRuby(ctx, a)) ? await ctx.call('gem.sources_list', [], keywordsOf(a)) : [];
  return p.strings('').coerce(listed).includes(redactUrl(a.name));
}

export const states: StateTable = {
  installed: defineState({
    summary: 'Make sure that a gem is installed.',
    params: { name, ruby, gem_bin, user, ...installParams },
    plan: async (a, ctx) => {
      if (await isInstalled(ctx, a)) {
        const isRange = /^[<>]/.test(a.version ?? '');
        return settled(isRange ? 'Installed Gem meets version requirements.' : 'Gem is already installed.');
      }
      return pending(`The gem ${a.name} would have been installed`, dict(), async () => {
        await perform(ctx, 'gem.install', [a.name], keywordsOf(a).update(keywordsFor(installParams, a)));
        return succeeded('Gem was successfully installed', dict().set(a.name, 'Installed'));
      });
    },
  }),
  removed: defineState({
    summary: 'Make sure that a gem is not installed.',
    params: { name, ruby, user, gem_bin },
    plan: async (a, ctx) => {
      if (!(await isInstalled(ctx, a))) return settled('Gem is not installed.');
      return pending(`The gem ${a.name} would have been removed`, dict(), async () => {
        const output = await perform(ctx, 'gem.uninstall', [a.name], keywordsOf(a));
        // gem exits with 0 when it leaves alone a gem that is part of Ruby.
        if (await isInstalled(ctx, a)) return failed(`Could not remove gem. ${p.str('').coerce(output)}`);
        return succeeded('Gem was successfully removed.', dict().set(a.name, 'Removed'));
      });
    },
  }),
  sources_add: defineState({
    summary: 'Make sure that a gem server is among the sources.',
    params: sourceParams,
    plan: async (a, ctx) => {
      if (await hasSource(ctx, a)) return settled('Gem source is already added.');
      return pending(`The gem source ${a.name} would have been added.`, dict(), async () => {
        await perform(ctx, 'gem.sources_add', [a.name], keywordsOf(a));
        return succeeded('Gem source was successfully added.', dict().set(a.name, 'Installed'));
      });
    },
  }),
  sources_remove: defineState({
    summary: 'Make sure that a gem server is not among the sources.',
    params: sourceParams,
    plan: async (a, ctx) => {
      if (!(await hasSource(ctx, a))) return settled('Gem source is already removed.');
      return pending('The gem source would have been removed.', dict(), async () => {
        await perform(ctx, 'gem.sources_remove', [a.name], keywordsOf(a));
        return succeeded('Gem source was successfully removed.', dict().set(a.name, 'Removed'));
      });
    },
  }),
};
