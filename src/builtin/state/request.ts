import { ArgumentError } from '../../core/errors.js';
import { didYouMean } from '../../core/suggest.js';
import type { Context } from '../../plugin/context.js';
import { lookingAhead } from '../../plugin/files.js';
import { Outcome } from '../../plugin/function.js';
import { type Args, mustBe, Param, p } from '../../plugin/params.js';
import { defaultSaltenv } from '../../tree/render/templates.js';
import { CompileError, type High } from '../../tree/state/high.js';
import { loadSelection } from '../../tree/state/load.js';
import { mostRunsAhead, stateLock } from '../../tree/state/lock.js';
import { pillarFaults, type RunRequest, type Setup, setUp } from '../../tree/state/setup.js';
import { SlsTree } from '../../tree/state/sls-tree.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';

/** Salt's exit statuses for state functions. */
export const RETCODE = { compileError: 1, stateFailure: 2, pillarFailure: 5 } as const;

/** Reads a list, or text with commas. */
export function splitInput(value: Value): readonly Value[] {
  if (value instanceof Dict) return [value];
  const items = str(value ?? '').split(',');
  return sequenceOf(value) ?? items.map((item) => item.trim()).filter(Boolean);
}

export function names(doc: string): Param<string[]> {
  return new Param(doc, 'list', (value) => {
    if (value instanceof Dict) throw mustBe('a name or a list of names', value);
    return splitInput(value).map(str);
  });
}

/** Every function that renders states takes these parameters. */
export const renderParams = {
  test: p.bool('Report what would change, and change nothing').optional(),
  queue: p.any('Wait for other state runs instead of failing; a number is the length of a full queue').default(null),
  concurrent: p.bool('Run even while another state run does').default(false),
  saltenv: p.str('The environment to take states from').optional(),
  pillarenv: p.str('The environment to take pillar from').optional(),
  pillar: p.dict('Pillar to merge over the usual one').optional(),
  force: p.bool('Go on even if pillar failed to render').default(false),
  env: p.ignored('Use `saltenv`.'),
  pillar_enc: p.unsupported('Keep encrypted values in pillar files.'),
  localconfig: p.unsupported('Use `salt-call -c` for another configuration.'),
  kwargs: p.extra('Accepted with a warning, unless it looks like a misspelling'),
} as const;

/** Every function that runs states takes these parameters. */
export const runParams = {
  ...renderParams,
  mock: p.bool('Compile and order the states, but call none').default(false),
  state_events: p.bool('Send the master an event for each state').optional(),
  terse: p.bool('Leave out the states that succeeded without changes').default(false),
  orchestration_jid: p.any('The orchestration that started this run, which a Salt master passes along').default(null),
  sync_mods: names("Kinds of the tree's own modules to sync first, such as `modules,states`, or `all`").default(null),
  cache: p.unsupported('States are compiled afresh for each run.'),
  cache_name: p.ignored('Compiled states are not kept.', 'highstate'),
} as const;

export type RunArgs = Args<typeof runParams>;

/** Gives `work` the run's options and pillar, and turns what stops it into Salt's list of messages. */
export async function prepared(
  a: Args<typeof renderParams> & RunRequest & { readonly mods?: readonly string[] },
  base: Context,
  work: (setup: Setup) => Promise<Value | Outcome>,
): Promise<Value | Outcome> {
  checkUnknown(a, base);
  const run = async (): Promise<Value | Outcome> => {
    const setup = await setUp(base, a);
    const faults = a.force ? [] : pillarFaults(setup.ctx);
    return faults.length > 0
      ? new Outcome(faults, RETCODE.pillarFailure, 'highstate')
      : listingFaults(() => work(setup));
  };
  return lookingAhead(base.files, run, JSON.stringify([base.job.fun, a.saltenv, a.mods]));
}

/** Salt passes over any keyword, so runbooks hold some. But `tset=True` must not turn into a real run. */
function checkUnknown(a: Args<typeof renderParams>, ctx: Context): void {
  for (const name of Array.from(a.kwargs.keys(), str)) {
    const hint = didYouMean(name, Object.keys(a));
    if (hint) throw new ArgumentError(`got an unexpected keyword argument '${name}'.${hint}`);
    ctx.log.warn(`The argument '${name}' is unknown and has no effect.`);
  }
}

function jobsLockStatus(): { held: boolean } {
  return { held: false };
}

/** Does as `prepared` does, once every earlier state run on this minion has ended. */
export function withStateLock(
  a: RunArgs & RunRequest,
  ctx: Context,
  work: (setup: Setup) => Promise<Value | Outcome>,
): Promise<Value | Outcome> {
  const [lock, status] = [stateLock(ctx.opts), ctx.memo.of(jobsLockStatus)];
  const mostAhead = mostRunsAhead(a.queue, ctx);
  return listingFaults(async () => {
    // A state that starts a run of its own would otherwise wait for itself.
    if (status.held) return prepared(a, ctx, work);
    let waits = false;
    const beforeWaiting = async (ahead: readonly string[]): Promise<void> => {
      if (waits) return;
      if (ahead.length > mostAhead) throw new CompileError(ahead);
      waits = true;
      // The run goes on without a daemon, or with one that is too old to know this question.
      if (!ctx.command) await ctx.node.askDaemon('stateRunWaits', dict({ jid: ctx.job.jid })).catch(() => {});
    };
    return lock.inTurn({ job: ctx.job, concurrent: a.concurrent, signal: ctx.signal, beforeWaiting }, () => {
      status.held = true;
      return prepared(a, ctx, work).finally(() => {
        status.held = false;
      });
    });
  });
}

async function listingFaults(work: () => Promise<Value | Outcome>): Promise<Value | Outcome> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof CompileError) return new Outcome([...error.messages], RETCODE.compileError, 'highstate');
    throw error;
  }
}

/** Named files come from `base` unless another environment is set, whereas a top file may draw on all. */
export const NAMED_FILES = { fallbackSaltenv: 'base' } as const;

export function loadNamed(mods: readonly string[], ctx: Context): Promise<High> {
  return loadSelection(new SlsTree(ctx), new Map([[defaultSaltenv(ctx), mods]]));
}
