import { type BatchEvent, type BatchSettings, checkBatch } from '../../client/batch.js';
import { runReportedBatch } from '../../client/reported-batch.js';
import { describeAbsence } from '../../client/silence.js';
import { ArgumentError } from '../../core/errors.js';
import type { Fleet, JobReturn, Silence } from '../../plugin/fleet.js';
import { START_BATCH } from '../../protocol/operator/commands.js';
import { repr } from '../../value/repr.js';
import { Dict, dict } from '../../value/value.js';
import { printError } from '../command/command.js';
import { UsageError } from '../flags/flags.js';
import { JobView } from './job-view.js';
import { ProgressBar } from './progress-bar.js';

const SAFE_SIZE = '8';
const HIGHEST_STATUS = 255;

/** Shows a `salt` command that has any of the batch flags. A subset without a batch size looks like a plain job. */
export class BatchView extends JobView {
  #size: string | undefined;
  #worstRetcode = 0;
  readonly #unstarted = new Set<string>();
  /** Each running minion's job. */
  readonly #running = new Map<string, string | undefined>();
  readonly #skipped: string[] = [];
  #haltedBy = '';

  override async follow(fleet: Fleet, signal: AbortSignal): Promise<void> {
    const { line } = this;
    this.#size = line.text('batch') ?? (await this.#safeSize(fleet, signal));
    const settings: BatchSettings = {
      size: this.#size,
      wait: line.number('batch-wait'),
      failhard: line.has('failhard') || this.printer.opts.get('failhard'),
      subset: line.number('subset'),
    };
    if (this.#size === undefined && !line.has('batch-safe-limit')) {
      for (const flag of ['batch-wait', 'batch-safe-size', 'failhard'] as const) {
        if (line.has(flag)) printError(`--${flag} has no effect without --batch or --batch-safe-limit.`);
      }
    }
    if (this.#size === undefined && settings.subset === undefined) return super.follow(fleet, signal);
    asUsage(() => checkBatch(this.request, settings));
    if (this.#size !== undefined && this.request.detach) return this.#startOnMaster(fleet, settings);
    for await (const event of runReportedBatch(fleet, this.request, settings, signal)) await this.#take(event);
  }

  /** As in Salt, a batch ends with the highest status of its minions. */
  override async finish(): Promise<number> {
    if (this.#size !== undefined && this.request.detach && this.matched) return this.#worstRetcode;
    if (this.#skipped.length > 0)
      printError(`Batch run stopped due to ${this.#haltedBy}. Not run on: ${this.#skipped.join(', ')}`);
    const status = Math.max(await super.finish(), Number(this.#skipped.length > 0));
    return this.#size === undefined ? status : Math.max(status, Math.min(this.#worstRetcode, HIGHEST_STATUS));
  }

  protected override whatRemains(): string[] {
    if (this.#size === undefined) return super.whatRemains();
    const unstarted = this.line.has('subset') ? [] : [...this.#unstarted];
    return [
      'The batch stops here.',
      ...Array.from(this.#running, ([id, jid]) => `${id} goes on. For its result: salt-run jobs.lookup_jid ${jid}`),
      ...(unstarted.length > 0 ? [`Not run on: ${unstarted.join(', ')}`] : []),
    ];
  }

  protected override beside({ retcode, outputter }: JobReturn, jid: string | undefined): Dict {
    const drawsStates = outputter === 'highstate' && this.printer.forPeople;
    return this.#size === undefined || drawsStates ? new Dict() : dict({ retcode, jid });
  }

  async #safeSize(fleet: Fleet, signal: AbortSignal): Promise<string | undefined> {
    const limit = this.line.number('batch-safe-limit') ?? 0;
    if (limit <= 0) return undefined;
    const { target, timeout } = this.request;
    // Publishing is the one way to count a target that is open to a user under an ACL.
    for await (const event of fleet.run({ target, fun: 'test.ping', arg: [], timeout, detach: true }, signal)) {
      if (event.type === 'published' && event.minions.length < limit) return undefined;
    }
    await this.#announce('\nNOTICE: Too many minions targeted, switching to batch execution.');
    return this.line.text('batch-safe-size') ?? SAFE_SIZE;
  }

  async #startOnMaster(fleet: Fleet, settings: BatchSettings): Promise<void> {
    const { jid, absent } = await fleet.ask(START_BATCH, { job: this.request, settings });
    this.matched = jid !== undefined || absent.length > 0;
    this.#worstRetcode = Number(absent.length > 0);
    for (const id of absent) await this.note(`Minion ${id} did not respond. No job will be sent.`);
    if (jid !== undefined) await this.note(`Executed batch command with job ID: ${jid}`);
  }

  async #take(event: BatchEvent): Promise<void> {
    if (event.type === 'matched') return this.#begin(event.minions);
    if (event.type === 'skipped') {
      this.#haltedBy = event.because;
      return void this.#skipped.push(event.id);
    }
    if (event.type === 'absent') return this.#absent(event);
    if (event.type === 'published') {
      for (const id of event.minions) {
        this.#unstarted.delete(id);
        this.#running.set(id, event.jid);
      }
      if (this.#size !== undefined) await this.#announce(`\nExecuting run on ${repr([...event.minions].sort())}\n`);
    } else if (event.type !== 'progress') this.#running.delete(event.id);
    if (event.type === 'return') this.#worstRetcode = Math.max(this.#worstRetcode, event.retcode);
    await this.take(event, event.jid);
  }

  #begin(minions: readonly string[]): void {
    this.matched = minions.length > 0;
    for (const id of minions) this.#unstarted.add(id);
    const total = Math.min(minions.length, this.line.number('subset') ?? minions.length);
    if (this.matched && this.line.has('progress')) this.bar = new ProgressBar(total);
  }

  async #absent(silence: Silence): Promise<void> {
    this.counts.addSilence(silence);
    await this.#announce(`Minion ${silence.id} did not respond. No job will be sent.`);
    if (this.showsSilence) await this.result(silence.id, describeAbsence(silence), true);
    this.bar?.draw(this.counts.settled);
  }

  /** `--static` prints one document and nothing else. */
  async #announce(text: string): Promise<void> {
    this.bar?.hide();
    if (!this.line.has('static')) await this.note(text);
  }
}

function asUsage(check: () => void): void {
  try {
    check();
  } catch (error) {
    throw error instanceof ArgumentError ? new UsageError(error.message) : error;
  }
}
