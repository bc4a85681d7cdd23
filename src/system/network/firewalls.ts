// What the states of iptables, ipset, nftables and firewalld share.
import type { Context } from '../../plugin/context.js';
import { whyFailed } from '../../plugin/perform.js';
import { failed, type Plan, pending, settled, succeeded } from '../../plugin/state.js';
import { dict } from '../../value/value.js';
import { type ToolResult, toolFailure, tryTool } from '../command/tool.js';
import { Unreachable } from '../databases/objects.js';
import { which } from '../which.js';
import type { Unapplied } from './unapplied.js';

/** These programs wait for one another's locks. */
const TIMEOUT_MS = 300_000;

/** An earlier state may install the program, so its absence does not fail a dry run. */
export async function tryFirewall(ctx: Context, words: readonly [string, ...string[]]): Promise<ToolResult> {
  if (!which(words[0])) throw new Unreachable(`${words[0]} is not installed`);
  return tryTool(ctx, words, { timeoutMs: TIMEOUT_MS });
}

export async function runFirewall(ctx: Context, words: readonly [string, ...string[]]): Promise<string> {
  const result = await tryFirewall(ctx, words);
  if (result.retcode !== 0) throw toolFailure(words[0], result);
  return result.stdout;
}

/** How the rules are written to one file. */
export interface Saving {
  readonly unsaved: Unapplied;
  /** Gives the comment that replaces an edit's `did`. */
  readonly run: () => Promise<string>;
}

/** One change to a firewall, in Salt's words. */
export interface Edit {
  readonly would: string;
  readonly did: string;
  /** The program's own reason is added to this. */
  readonly failure: string;
  readonly make: () => Promise<unknown>;
  readonly save?: Saving;
}

/** Salt reports each such change as the state's name under `locale`. */
export function planEdit(name: string, { would, did, failure, make, save }: Edit): Plan {
  return pending(would, dict(), async () => {
    const reason = await whyFailed(make);
    if (reason !== undefined) return failed(`${failure}\n${reason}`);
    const changes = dict({ locale: name });
    let comment = did;
    const unsaved = await whyFailed(async () => {
      if (save) comment = await save.unsaved.during(save.run);
    });
    return unsaved === undefined
      ? succeeded(comment, changes)
      : failed(`${did}\nThe rules could not be saved: ${unsaved}`, changes);
  });
}

/** The plan for a firewall that needs no change. Its rules are still saved if the last try at that failed. */
export function planUnchanged(name: string, comment: string, save: Saving | undefined): Plan {
  if (!save?.unsaved.isNoted) return settled(comment);
  const would = `${comment}\nThe rules need to be saved, as that failed before.`;
  return planEdit(name, { would, did: comment, failure: '', make: () => Promise.resolve(), save });
}
