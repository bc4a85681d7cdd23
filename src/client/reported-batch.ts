import type { Fleet, JobRequest } from '../plugin/fleet.js';
import { type BatchEnding, type BatchReport, BEGIN_BATCH, REPORT_BATCH } from '../protocol/operator/commands.js';
import { type BatchEvent, type BatchSettings, type BatchWindow, isFailure, runBatch } from './batch.js';

/** Results that come within this time are reported together. */
const REPORT_DELAY_MS = 200;

/** The master's record of one batch. */
export interface BatchRecorder {
  begin(report: BatchReport): Promise<void>;
  /** Returns true once an operator has asked the batch to stop. */
  report(report: BatchReport): Promise<boolean>;
}

/** Runs a batch that the master announces, lists and can stop. A mere subset is no batch to it. */
export function runReportedBatch(
  fleet: Pick<Fleet, 'run' | 'ask'>,
  request: JobRequest,
  settings: BatchSettings,
  signal: AbortSignal,
): AsyncIterable<BatchEvent> {
  if (settings.size === undefined) return runBatch(fleet, request, settings, signal);
  let jid = '';
  const recorder: BatchRecorder = {
    begin: async (report) => {
      jid = await fleet.ask(BEGIN_BATCH, { job: request, report, pid: process.pid });
    },
    report: (report) => fleet.ask(REPORT_BATCH, { jid, report }),
  };
  return new BatchReporter(recorder).run(fleet, request, settings, signal);
}

/** Follows a batch's events, and keeps the master's record up to date. */
export class BatchReporter {
  /** Each running minion's job. */
  readonly #running = new Map<string, string>();
  readonly #unstarted = new Set<string>();
  readonly #ended = { completed: 0, failed: 0 };
  #window: BatchWindow = { total: 0, size: 0 };
  #begun = false;
  #stopped = false;
  #hasFailure = false;
  #timer: NodeJS.Timeout | undefined;
  #lastReport: Promise<unknown> = Promise.resolve();

  constructor(private readonly recorder: BatchRecorder) {}

  run(
    fleet: Pick<Fleet, 'run'>,
    request: JobRequest,
    settings: BatchSettings,
    signal: AbortSignal,
  ): AsyncIterable<BatchEvent> {
    const mayStart = (window: BatchWindow): Promise<boolean> => this.#mayStart(window);
    return this.#follow(runBatch(fleet, request, { ...settings, mayStart }, signal), settings);
  }

  async *#follow(events: AsyncIterable<BatchEvent>, { failhard, halts }: BatchSettings): AsyncGenerator<BatchEvent> {
    let reason: string | undefined = 'interrupted';
    try {
      for await (const event of events) {
        this.#take(event);
        // The master must know a wave's job at once, in order to kill it.
        if (event.type === 'published') await this.#report();
        yield event;
      }
      // A failure in the last wave leaves nobody out, but the batch is not complete either.
      const failedHard = (failhard && this.#hasFailure) || halts?.();
      reason = this.#stopped ? 'stop' : failedHard ? 'failhard' : undefined;
    } finally {
      const ending = { reason, running: [...this.#running.keys()].sort(), unstarted: [...this.#unstarted] };
      // The batch's own outcome matters more than a master that has just gone.
      if (this.#begun) await this.#report(ending).catch(() => {});
    }
  }

  #take(event: BatchEvent): void {
    if (event.type === 'matched') for (const id of event.minions) this.#unstarted.add(id);
    else if (event.type === 'absent') this.#unstarted.delete(event.id);
    else if (event.type === 'published') {
      for (const id of event.minions) {
        this.#unstarted.delete(id);
        this.#running.set(id, event.jid ?? '');
      }
    } else if (event.type === 'return' || event.type === 'silent') {
      this.#hasFailure ||= isFailure(event);
      this.#running.delete(event.id);
      this.#unstarted.delete(event.id);
      this.#ended[event.type === 'return' ? 'completed' : 'failed']++;
      // A master that is lost ends the batch in any case.
      this.#timer ??= setTimeout(() => void this.#report().catch(() => {}), REPORT_DELAY_MS);
    }
  }

  async #mayStart(window: BatchWindow): Promise<boolean> {
    this.#window = window;
    await (this.#begun ? this.#report() : this.recorder.begin(this.#snapshot()));
    this.#begun = true;
    return !this.#stopped;
  }

  /** Reports go one at a time, so that the master's record never goes back. */
  #report(ending?: BatchEnding): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const sent = this.#lastReport.then(async () => {
      if (await this.recorder.report({ ...this.#snapshot(), ending })) this.#stopped = true;
    });
    this.#lastReport = sent.catch(() => {});
    return sent;
  }

  #snapshot(): BatchReport {
    return { ...this.#window, ...this.#ended, active: this.#running.size, jobs: [...new Set(this.#running.values())] };
  }
}
