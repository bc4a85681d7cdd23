import { describeClones } from '../../client/clones.js';
import { describeSilence } from '../../client/silence.js';
import type { Fleet, JobEvent, JobRequest, JobReturn, Silence } from '../../plugin/fleet.js';
import { RenderTimes } from '../../plugin/render-times.js';
import { compareText } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';
import { printError } from '../command/command.js';
import { printDocs } from '../output/docs.js';
import type { Printer } from '../output/printer.js';
import type { SaltLine } from './flags.js';
import type { LiveView } from './live.js';
import { ProgressBar } from './progress-bar.js';
import { ReturnCounts } from './return-counts.js';

export const NO_MATCH_STATUS = 2;

/** Turns a job's events into the `salt` command's output and exit status. */
export class JobView {
  protected readonly counts: ReturnCounts = new ReturnCounts();
  /** The job that has been published, or the latest one of a batch. */
  protected jid: string | undefined;
  /** A batch can match minions and yet publish nothing. */
  protected matched = false;
  protected bar: ProgressBar | undefined;
  /** Results that are printed together at the end. */
  readonly #held: Dict | undefined;
  readonly #renders = new Map<string, RenderTimes>();
  #heldOutputter: string | undefined;
  #live: LiveView | undefined;

  constructor(
    protected readonly request: JobRequest,
    protected readonly line: SaltLine,
    protected readonly printer: Printer,
  ) {
    this.#held = line.has('static') || this.#showsDocs ? new Dict() : undefined;
  }

  async follow(fleet: Fleet, signal: AbortSignal): Promise<void> {
    for await (const event of fleet.run(this.request, signal)) await this.take(event);
  }

  /** Prints the results that were held back, also when the job was left early. */
  async flush(): Promise<void> {
    if (!this.#held?.size) return;
    const results = new Dict([...this.#held].sort(([a], [b]) => compareText(str(a), str(b))));
    const docs = [...results.values()].filter((result) => result instanceof Dict);
    if (this.#showsDocs && docs.length > 0) await printDocs(new Dict(docs.flatMap((some) => [...some])), this.printer);
    else
      await this.printer.print(results, {
        outputter: this.#heldOutputter,
        failed: !this.counts.succeeded,
        renders: this.#renders,
      });
  }

  /** Says how to find the results of a job that is left early. */
  leave(interrupted: boolean): void {
    if (this.jid === undefined) return;
    if (interrupted) printError('\nExiting gracefully on Ctrl-c');
    printError(this.whatRemains().join('\n'));
  }

  /** Returns the exit status. */
  async finish(): Promise<number> {
    if (this.jid === undefined && !this.matched) {
      await this.note('No minions matched the target. No command was sent, no jid was assigned.');
      if (!this.printer.forPeople) await this.printer.print(new Dict());
      printError('ERROR: No return received');
      return NO_MATCH_STATUS;
    }
    if (this.request.detach && this.jid !== undefined) return Number(!this.counts.allWait);
    if (this.line.has('summary') || this.printer.opts.get('cli_summary'))
      await this.note(this.counts.summary(this.line.has('verbose')));
    if (this.counts.succeeded) return 0;
    printError('ERROR: Minions returned with non-zero exit code');
    return 1;
  }

  protected whatRemains(): string[] {
    return [
      `This job's jid is: ${this.jid}`,
      'The minions go on with it. To see their results later, run:',
      '',
      `salt-run jobs.lookup_jid ${this.jid}`,
    ];
  }

  protected async take(event: JobEvent, jid: string | undefined = this.jid): Promise<void> {
    this.bar?.hide();
    if (event.type === 'published') await this.#published(event.jid, event.minions.length);
    else if (event.type === 'progress') this.#live?.show(event.id, event.progress);
    else if (event.type === 'return') {
      this.counts.addReturn(event);
      if (event.renders) this.#renders.set(event.id, new RenderTimes(event.renders));
      if (event.clones) printError(`WARNING: ${describeClones(event.id, event.clones)}`);
      await this.result(event.id, event.value, event.retcode !== 0, event.outputter, this.beside(event, jid));
    } else await this.#silent(event, jid ?? '');
    this.bar?.draw(this.counts.settled);
  }

  /** What is printed next to a minion's result. */
  protected beside(_result: JobReturn, _jid: string | undefined): Dict {
    return new Dict();
  }

  protected get showsSilence(): boolean {
    return !this.line.has('hide-timeout') && this.printer.opts.get('show_timeout');
  }

  protected async result(id: string, value: Value, failed: boolean, outputter?: string, beside?: Dict): Promise<void> {
    this.#live?.flush(id);
    this.#heldOutputter ??= outputter;
    if (this.#held) this.#held.set(id, value);
    else await this.printer.print(new Dict(beside).set(id, value), { outputter, failed, renders: this.#renders });
    if (!this.#held) this.#renders.delete(id);
  }

  /** Scripts read Salt's notes from standard output, so ours go there too. */
  protected async note(text: string): Promise<void> {
    await new Promise((written) => process.stdout.write(`${this.printer.style.plain(text)}\n`, written));
  }

  get #showsDocs(): boolean {
    return this.request.fun === 'sys.doc' && this.printer.forPeople;
  }

  async #published(jid: string | undefined, minions: number): Promise<void> {
    const { line, printer, request } = this;
    if (jid === undefined) return;
    this.jid = jid;
    if (request.detach) {
      process.stdout.write(`Executed command with job ID: ${jid}\n`);
      return;
    }
    const title = `Executing job with jid ${jid}`;
    if (line.has('verbose')) await this.note(`${title}\n${'-'.repeat(title.length)}\n`);
    else if (line.has('show-jid') || printer.opts.get('show_jid')) await this.note(`jid: ${jid}`);
    if (line.has('progress')) this.bar ??= new ProgressBar(minions);
    if (request.live) this.#live ??= new (await import('./live.js')).LiveView(printer);
  }

  async #silent(silence: Silence, jid: string): Promise<void> {
    const text = describeSilence(silence, jid);
    this.counts.addSilence(silence);
    if (this.request.detach) printError(`${silence.id}: ${text.replace(/^.*\n/, '').replaceAll('\n', ' ')}`);
    else if (this.showsSilence) await this.result(silence.id, text, true);
  }
}
