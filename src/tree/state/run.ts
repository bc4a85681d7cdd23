import { setImmediate as nextTurn } from 'node:timers/promises';
import { messageOf } from '../../core/errors.js';
import { since } from '../../core/logger.js';
import type { Context } from '../../plugin/context.js';
import { failed, type Report } from '../../plugin/state.js';
import { Dict, dict, truthy } from '../../value/value.js';
import { parseSaltUrl, type SaltLocation } from '../fileserver/url.js';
import { Aggregation } from './aggregate.js';
import { type CallSettings, needsProcessAlone, StateCall } from './call.js';
import { type Chunk, keyOf } from './chunk.js';
import { lowState } from './compile.js';
import type { Step, StepGroup } from './graph.js';
import { findListeners } from './listeners.js';
import { Pauses } from './pauses.js';
import { Requisites, type StepOutcome } from './requisites.js';
import { announce, resultEntry, StateTimer, subStatesOf } from './results.js';
import { reload, type Setup } from './setup.js';
import { StateLog } from './state-log.js';

/** States that never wait would otherwise keep signals and progress from getting through. */
const LONGEST_TURN_MS = 50;

export interface RunResult {
  /** Each state's entry, by its key. */
  readonly entries: Dict;
  /** False if a state failed, unless a handler with `onfail_stop: False` dealt with that. */
  readonly succeeded: boolean;
}

/** Runs compiled steps, then the states that listen to them. */
export function runSteps(steps: readonly Step[], setup: Setup): Promise<RunResult> {
  return new Run(steps, setup).finish();
}

/** Why a state is called, and how the log says so. */
const PURPOSES = { state: '', trial: ', as a test for a prereq', listener: ', which listens to a state that changed' };
type Purpose = keyof typeof PURPOSES;

/** What calling a state gave. */
interface Called {
  readonly report: Report;
  readonly runNumber: number;
  readonly details: Dict;
}

class Run {
  readonly #entries = new Dict();
  readonly #outcomes = new Map<Step, StepOutcome>();
  readonly #requisites = new Requisites(this.#outcomes);
  readonly #aggregation: Aggregation;
  /** The `parallel` states that have not ended. */
  readonly #background = new Map<Step, Promise<void>>();
  /** What is left of each group in the background, once a step has asked. */
  readonly #groupEnds = new Map<StepGroup, Promise<unknown>[]>();
  #ctx: Context;
  #lowChunks: Dict[] | undefined;
  #calls = 0;
  #stopped = false;

  constructor(
    private readonly steps: readonly Step[],
    private readonly setup: Setup,
  ) {
    this.#ctx = setup.ctx;
    this.#aggregation = new Aggregation(steps, this.#outcomes, this.#requisites);
  }

  async finish(): Promise<RunResult> {
    this.#ctx.files.lookAhead?.expect(this.steps.flatMap(({ chunk }) => sourcesOf(chunk)));
    try {
      await this.#takeSteps();
      if (this.#stopped)
        this.#ctx.log.at('info')?.(
          'The state run stops here, as a state failed under failhard or could not reload data',
        );
    } finally {
      await Promise.all(this.#background.values());
    }
    await this.#callListeners();
    const handled = new Set(this.steps.filter((step) => this.#isHandled(step)).map(({ key }) => key));
    const failures = [...this.#entries].filter(([, entry]) => entry instanceof Dict && entry.get('result') === false);
    return { entries: this.#entries, succeeded: failures.every(([key]) => handled.has(String(key))) };
  }

  async #takeSteps(): Promise<void> {
    const pauses = new Pauses(this.#ctx.opts, this.#ctx.job.jid);
    let turnStarted = performance.now();
    for (const step of this.steps) {
      if (this.#stopped || !(await pauses.pass(step.chunk.id, this.#ctx.signal))) return;
      const { args } = step.chunk;
      const alone = args.values.has('umask') && (await needsProcessAlone(step.chunk, this.#ctx));
      if (alone) await Promise.all(this.#background.values());
      if (truthy(args.get('parallel')) && !alone && !step.trialOf) await this.#startInBackground(step);
      else await this.#take(step, false);
      if (performance.now() - turnStarted < LONGEST_TURN_MS) continue;
      await nextTurn();
      turnStarted = performance.now();
    }
  }

  async #startInBackground(step: Step): Promise<void> {
    const limit = this.#ctx.opts.get('state_max_parallel') || Number.POSITIVE_INFINITY;
    while (this.#background.size >= limit) await Promise.race(this.#background.values());
    const task = this.#take(step, true).finally(() => this.#background.delete(step));
    this.#background.set(step, task);
  }

  async #take(step: Step, parallel: boolean): Promise<void> {
    const awaited = [...step.needs.keys()].flatMap((group) => this.#endOf(group));
    if (awaited.length > 0) await Promise.all(awaited);
    if (this.#stopped || this.#outcomes.has(step)) return;
    if (this.#ctx.signal.aborted) return this.#passOver(step, failed('State was not run because the job was stopped'));
    const { instead, triggers, note = '' } = this.#requisites.check(step);
    if (instead) return this.#passOver(step, instead);
    const aggregates = this.#aggregation.applies(step, this.#ctx);
    const chunk = aggregates
      ? await this.#aggregation.chunkOf(step, this.#ctx, new StateCall(step.chunk, this.#settings()).site())
      : step.chunk;
    const called = await this.#call(chunk, step.trialOf ? 'trial' : 'state', triggers);
    if (step.trialOf) return void this.#outcomes.set(step, { report: called.report, ran: true });
    if (parallel) called.details.set('__parallel__', true);
    const report = await this.#reload(step.chunk, { ...called.report, comment: called.report.comment + note });
    this.#settle(step, { report: this.#aggregation.reportForRequisites(step, report), ran: true });
    await this.#publish(step.chunk, { ...called, report });
  }

  #endOf(group: StepGroup): Promise<unknown>[] {
    if (this.#background.size === 0) return [];
    let end = this.#groupEnds.get(group);
    if (!end) {
      const tasks = group.steps.flatMap((step) => this.#background.get(step) ?? []);
      end = tasks.length > 0 ? [Promise.all(tasks).then(() => this.#groupEnds.set(group, []))] : [];
      this.#groupEnds.set(group, end);
    }
    return end;
  }

  /** Ends a state without calling it. What rules out a trial rules out the state too. */
  async #passOver(listed: Step, reason: Report): Promise<void> {
    const step = listed.trialOf ?? listed;
    // After the colon come the IDs of the states that failed, which the log has named in its own way.
    StateLog.open(this.#ctx.log, step.chunk)?.skipped(reason.comment.replace(/:.*/s, ''));
    const details = new StateTimer().read().set('__state_ran__', false);
    // For a state whose prerequisite failed, Salt shows the outcome of its trial.
    const trial = step.trial && reason.result === false ? this.#outcomes.get(step.trial)?.report : undefined;
    const shown = trial ? { ...trial, changes: new Dict() } : reason;
    if (trial) details.set('warnings', [`This state was only tried, not applied. ${reason.comment}`]);
    // If the state had changes to make, the states that need it must not go ahead as if it had made them.
    const outcome = { report: shown.result === null ? reason : shown, ran: shown.result === true && shown !== reason };
    this.#outcomes.set(listed, outcome);
    this.#settle(step, outcome);
    await this.#publish(step.chunk, { report: shown, runNumber: this.#calls++, details });
  }

  #settings(): CallSettings {
    const { mode, conditions } = this.setup;
    const chunks = (): Dict[] => (this.#lowChunks ??= lowState(this.steps));
    return { ctx: this.#ctx, mode, conditions, chunks, results: this.#entries, onAttempt: () => {} };
  }

  async #call(chunk: Chunk, purpose: Purpose, triggers?: readonly string[]): Promise<Called> {
    const log = StateLog.open(this.#ctx.log, chunk);
    log?.started(PURPOSES[purpose] || (triggers ? ', which watches a state that changed' : ''));
    const [stopwatch, started] = [new StateTimer(), performance.now()];
    let [runNumber, attempts] = [0, 0];
    const call = new StateCall(chunk, {
      ...this.#settings(),
      mode: purpose === 'trial' && this.setup.mode === 'apply' ? 'predict' : this.setup.mode,
      onAttempt: () => {
        if (attempts++ > 0) this.#ctx.files.lookAhead?.forget();
        if (purpose !== 'trial') runNumber = this.#calls++;
      },
    });
    let report = await call.run(purpose === 'listener' ? [] : undefined);
    if (triggers && call.reacts && report.changes.size === 0 && !truthy(report.extra?.get('skip_watch'))) {
      report = await call.run(triggers);
    } else if (triggers && report.stillReacts) {
      const { result, comment, changes } = await call.run(triggers);
      report = { result, comment: `${report.comment}\n${comment}`, changes: report.changes.update(changes) };
    }
    // A change, or a failure part of the way, may have touched the master's own tree.
    const mayHaveChanged = report.result === false || (report.result === true && report.changes.size > 0);
    if (mayHaveChanged) this.#ctx.files.lookAhead?.forget();
    const details = stopwatch.read();
    if (call.whySkipped) log?.skipped(call.whySkipped);
    log?.ended(report, since(started), attempts);
    return { report, runNumber, details: call.warnings.length > 0 ? details.set('warnings', call.warnings) : details };
  }

  /** Honours the `reload_` arguments. The run does not go on with data that failed to load. */
  async #reload(chunk: Chunk, report: Report): Promise<Report> {
    const { args } = chunk;
    if (outdatesModules(chunk, report)) this.#ctx.reloadModules?.(this.#ctx);
    const wanted = { grains: truthy(args.get('reload_grains')), pillar: truthy(args.get('reload_pillar')) };
    try {
      if (wanted.grains || wanted.pillar) this.#ctx = await reload(this.#ctx, wanted, this.setup);
      return report;
    } catch (error) {
      this.#stopped = true;
      return { ...report, result: false, comment: `${report.comment}\nThe run stops here: ${messageOf(error)}` };
    }
  }

  #settle(step: Step, outcome: StepOutcome): void {
    this.#outcomes.set(step, outcome);
    if (outcome.report.result === false && this.setup.mode !== 'predict') {
      this.#stopped ||= truthy(step.chunk.args.get('failhard') ?? this.#ctx.opts.value('failhard'));
    }
  }

  async #publish(chunk: Chunk, { report, runNumber, details }: Called): Promise<void> {
    const entry = resultEntry(chunk, report, runNumber, details);
    this.#record(keyOf(chunk), entry);
    for (const sub of subStatesOf(chunk, report)) {
      this.#record(
        sub.key,
        resultEntry(chunk, sub.report, this.#calls++, new StateTimer().read().set('__state_ran__', true)),
      );
    }
    await announce(chunk, entry, this.steps.length, this.#ctx);
  }

  #record(key: string, result: Dict): void {
    this.#entries.set(key, result);
    this.#ctx.job.progress?.({ kind: 'state', key, result });
  }

  async #callListeners(): Promise<void> {
    const states = this.steps.filter((step) => !step.trialOf);
    const changed = new Set(states.filter((step) => this.#outcomes.get(step)?.report.changes.size).map(chunkOf));
    const { triggered, faults, warnings } = findListeners(states.map(chunkOf), (chunk) => changed.has(chunk));
    for (const chunk of triggered) {
      if (this.#ctx.signal.aborted) break;
      await this.#publish(
        { ...chunk, id: `listener_${chunk.id}`, fun: 'mod_watch' },
        await this.#call(chunk, 'listener'),
      );
    }
    for (const warning of warnings) this.#ctx.log.warn(warning);
    for (const [key, { name, report }] of faults) {
      const { comment, result, changes } = report;
      this.#record(key, dict({ comment, name, result, changes, __run_num__: this.#calls++ }));
    }
  }

  #isHandled(step: Step): boolean {
    if (this.#outcomes.get(step)?.report.result !== false) return false;
    const handlers = step.groups
      .flatMap(({ neededBy }) => neededBy)
      .filter(({ step: { chunk }, kind }) => kind === 'onfail' && chunk.args.get('onfail_stop') === false);
    return handlers.length > 0 && handlers.every((handler) => this.#outcomes.get(handler.step)?.report.result === true);
  }
}

/** Whether the state asks for a reload, or may have installed something that a tree's own module needs. */
function outdatesModules({ args, module, fun, name }: Chunk, { changes }: Report): boolean {
  if (truthy(args.get('force_reload_modules'))) return true;
  if (changes.size === 0) return false;
  const placesCode = module === 'file' && (fun === 'recurse' || (typeof name === 'string' && /\.(py|so)$/.test(name)));
  return truthy(args.get('reload_modules')) || module === 'pkg' || module === 'pip' || placesCode;
}

function sourcesOf({ args, saltenv }: Chunk): SaltLocation[] {
  const urls = [args.get('source')].flat().filter((source) => typeof source === 'string');
  return urls.flatMap((url) => parseSaltUrl(url, saltenv ?? 'base') ?? []);
}

function chunkOf({ chunk }: Step): Chunk {
  return chunk;
}
