import type { BatchEvent } from '../../client/batch.js';
import { describeClones } from '../../client/clones.js';
import { fleetOf } from '../../client/fleet-calls.js';
import { runReportedBatch } from '../../client/reported-batch.js';
import { describeAbsence, describeSilence } from '../../client/silence.js';
import { ArgumentError } from '../../core/errors.js';
import { didYouMean } from '../../core/suggest.js';
import type { Call } from '../../plugin/bind.js';
import type { Context } from '../../plugin/context.js';
import type { JobEvent, JobRequest, JobReturn } from '../../plugin/fleet.js';
import { type Args, p } from '../../plugin/params.js';
import { returnerFields, returnerParams } from '../../plugin/returner-params.js';
import type { StateSite } from '../../plugin/state.js';
import { toWireArgs } from '../../plugin/wire-args.js';
import { GLOBAL_ARGUMENTS } from '../../tree/state/keywords.js';
import { compareText } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import type { Value } from '../../value/value.js';
import { eventBufferOf } from '../state/event-buffer.js';
import { names } from '../state/request.js';

/** The parameters that `salt.state` and `salt.function` share. */
export const dispatchParams = {
  tgt: p.any('Which minions'),
  tgt_type: p.str('The kind of target').default('glob'),
  expect_minions: p.bool('Fail if a minion does not answer').default(true),
  fail_minions: names('Minions whose failure or silence does not count').default(null),
  allow_fail: p.int('How many other minions may fail').default(0),
  timeout: p.number("Seconds to wait for a minion that is not running the job; the default is the master's").optional(),
  batch: p.str('Run on this many minions at once: a count, or a share such as `10%`').optional(),
  batch_wait: p.number("Seconds for which a minion's place in the batch stays empty after it has finished").optional(),
  subset: p.int('Run on this many of the minions, chosen at random').optional(),
  failhard: p.bool('Start no further minion of the batch, and no further step, once this one has failed').optional(),
  ssh: p.unsupported('There is no salt-ssh.', false),
  roster: p.unsupported('There is no salt-ssh.'),
  ...returnerParams,
  kwargs: p.extra('Accepted with a warning, unless it looks like a misspelling'),
} as const;

type DispatchArgs = Args<typeof dispatchParams>;

export interface MinionCall extends Call {
  readonly fun: string;
  readonly isFailure: (result: JobReturn) => boolean | Promise<boolean>;
}

/** Salt passes over any argument here. But `bacth: 1` must not restart every server at once. */
export function checkUnknown(a: DispatchArgs, site: StateSite): void {
  for (const name of Array.from(a.kwargs.keys(), str)) {
    const known = [...Object.keys(a), ...GLOBAL_ARGUMENTS].filter((each) => each !== 'kwargs');
    const hint = name === 'expr_form' ? " Use 'tgt_type'." : didYouMean(name, known);
    if (hint) throw new ArgumentError(`The argument '${name}' is unknown.${hint}`);
    site.warn(`The argument '${name}' is unknown and has no effect.`);
  }
}

/** The job of one step, and its results. */
export class Dispatch {
  /** A batch has several jobs, and this is the ID of its first. */
  jid: string | undefined;
  readonly #results = new Map<string, Value>();
  readonly #failures = new Set<string>();
  readonly #silences = new Map<string, string>();
  readonly #clones: string[] = [];
  readonly #skipped: string[] = [];
  #stopped = false;

  constructor(private readonly a: DispatchArgs) {}

  /** Each minion's result in order of ID, with False for an expected one that gave none. */
  get results(): [string, Value][] {
    return [...this.#results].sort(([a], [b]) => compareText(a, b));
  }

  /** The failures that count against `allow_fail`. */
  get failed(): string[] {
    return [...this.#failures].filter((id) => !this.a.fail_minions.includes(id)).sort(compareText);
  }

  /** A failed step also names the minions that `batch.stop` kept from running. */
  get failedOrStopped(): string[] {
    return [...this.failed, ...(this.#stopped ? this.#skipped : [])];
  }

  get succeeded(): boolean {
    return !this.#stopped && this.failed.length <= this.a.allow_fail;
  }

  /** A minion that failed or was silent counts here even if `fail_minions` lists it. */
  hasFailed(id: string): boolean {
    return this.#failures.has(id);
  }

  isSilent(id: string): boolean {
    return this.#silences.has(id);
  }

  /** Lines for the step's comment, on the minions that gave no result or are cloned. */
  get notes(): string[] {
    const silences = [...this.#silences].sort(([a], [b]) => compareText(a, b));
    const cause = this.#stopped ? 'batch.stop' : 'failhard';
    const skipped = this.#skipped.length > 0 ? [`Not run on ${this.#skipped.join(', ')}, because of ${cause}.`] : [];
    return [...silences.map(([id, text]) => `${id}: ${text.replaceAll('\n', ' ')}`), ...skipped, ...this.#clones];
  }

  async run(call: MinionCall, ctx: Context): Promise<this> {
    for await (const event of this.#events(call, ctx)) {
      if (event.type === 'published') {
        this.jid ??= event.jid;
        eventBufferOf(ctx)?.forgetStarts(event.minions);
      } else if (event.type === 'return') {
        this.#results.set(event.id, event.value);
        ctx.renders?.directed.push(event);
        if (event.clones) this.#clones.push(describeClones(event.id, event.clones));
        if (await call.isFailure(event)) this.#failures.add(event.id);
      } else if (event.type === 'silent') {
        this.#silent(event.id, describeSilence(event, ('jid' in event ? event.jid : this.jid) ?? ''));
      } else if (event.type === 'absent') this.#silent(event.id, describeAbsence(event));
      else if (event.type === 'skipped') {
        this.#skipped.push(event.id);
        this.#stopped ||= event.because === 'batch.stop';
      }
    }
    return this;
  }

  #events(call: MinionCall, ctx: Context): AsyncIterable<JobEvent | BatchEvent> {
    const { tgt, tgt_type, timeout, batch, batch_wait, subset, failhard } = this.a;
    const request: JobRequest = {
      target: { expression: tgt, type: tgt_type },
      fun: call.fun,
      arg: toWireArgs(call),
      timeout: timeout || ctx.opts.get('timeout'),
      profile: ctx.renders && true,
      extra: returnerFields(this.a),
    };
    if (batch === null && subset === null) return fleetOf(ctx).run(request, ctx.signal);
    const stops = failhard ?? ctx.opts.get('failhard');
    const settings = {
      size: batch ?? undefined,
      wait: batch_wait ?? undefined,
      subset: subset ?? undefined,
      halts: () => stops && !this.succeeded,
    };
    return runReportedBatch(fleetOf(ctx), request, settings, ctx.signal);
  }

  #silent(id: string, text: string): void {
    this.#silences.set(id, text);
    if (!this.a.expect_minions) return;
    this.#results.set(id, false);
    this.#failures.add(id);
  }
}
