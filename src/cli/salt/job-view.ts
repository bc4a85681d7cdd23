import { describeSilence } from '../../client/silence.js';
import type { JobEvent, JobRequest } from '../../plugin/fleet.js';
import { compareText } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';
import { printError } from '../command.js';
import { printDocs } from '../output/docs.js';
import type { Printer } from '../output/printer.js';
import type { SaltLine } from './flags.js';
import type { LiveView } from './live.js';
import { ProgressBar } from './progress-bar.js';
import { Tally } from './tally.js';

const NO_MATCH_STATUS = 2;

/** Turns a job's events into the `salt` command's output and exit status. */
export class JobView {
  jid: string | undefined;
  readonly #tally = new Tally();
  /** Results that are printed together at the end. */
  readonly #held: Dict | undefined;
  #heldOutputter: string | undefined;
  #bar: ProgressBar | undefined;
  #live: LiveView | undefined;

  constructor(
    private readonly request: JobRequest,
    private readonly line: SaltLine,
    private readonly printer: Printer,
  ) {
    this.#held = line.has('static') || this.#showsDocs ? new Dict() : undefined;
  }

  async take(event: JobEvent): Promise<void> {
    this.#bar?.hide();
    if (event.type === 'published') await this.#published(event.jid, event.minions.length);
    else if (event.type === 'progress') this.#live?.show(event.id, event.progress);
    else if (event.type === 'return') {
      this.#tally.addReturn(event);
      await this.#result(event.id, event.value, event.retcode !== 0, event.outputter);
    } else {
      this.#tally.addSilence(event);
      const shown = !this.line.has('hide-timeout') && this.printer.opts.bool('show_timeout');
      if (this.request.detach)
        printError(
          `${event.id}: ${describeSilence(event, this.jid ?? '')
            .replace(/^.*\n/, '')
            .replaceAll('\n', ' ')}`,
        );
      else if (shown) await this.#result(event.id, describeSilence(event, this.jid ?? ''), true);
    }
    this.#bar?.draw(this.#tally.settled);
  }

  /** Prints the results that were held back, also when the job was left early. */
  async flush(): Promise<void> {
    if (!this.#held?.size) return;
    const results = new Dict([...this.#held].sort(([a], [b]) => compareText(str(a), str(b))));
    const docs = [...results.values()].filter((result) => result instanceof Dict);
    if (this.#showsDocs && docs.length > 0) await printDocs(new Dict(docs.flatMap((some) => [...some])), this.printer);
    else await this.printer.print(results, { outputter: this.#heldOutputter, failed: !this.#tally.succeeded });
  }

  /** Gives the exit status. */
  async finish(): Promise<number> {
    if (this.jid === undefined) {
      await this.#note('No minions matched the target. No command was sent, no jid was assigned.');
      printError('ERROR: No return received');
      return NO_MATCH_STATUS;
    }
    if (this.request.detach) return 0;
    if (this.line.has('summary') || this.printer.opts.bool('cli_summary'))
      await this.#note(this.#tally.summary(this.line.has('verbose')));
    if (this.#tally.succeeded) return 0;
    printError('ERROR: Minions returned with non-zero exit code');
    return 1;
  }

  get #showsDocs(): boolean {
    return this.request.fun === 'sys.doc' && this.printer.forPeople;
  }

  async #published(jid: string | undefined, minions: number): Promise<void> {
    const { line, printer, request } = this;
    this.jid = jid;
    if (jid === undefined) return;
    if (request.detach) {
      process.stdout.write(`Executed command with job ID: ${jid}\n`);
      return;
    }
    const title = `Executing job with jid ${jid}`;
    if (line.has('verbose')) await this.#note(`${title}\n${'-'.repeat(title.length)}\n`);
    else if (line.has('show-jid') || printer.opts.bool('show_jid')) await this.#note(`jid: ${jid}`);
    if (line.has('progress')) this.#bar = new ProgressBar(minions);
    if (request.live) this.#live = new (await import('./live.js')).LiveView(printer);
  }

  async #result(id: string, value: Value, failed: boolean, outputter?: string): Promise<void> {
    this.#live?.flush(id);
    this.#heldOutputter ??= outputter;
    if (this.#held) this.#held.set(id, value);
    else await this.printer.print(new Dict([[id, value]]), { outputter, failed });
  }

  /** Scripts read Salt's notes from standard output, so ours go there too. */
  async #note(text: string): Promise<void> {
    await new Promise((written) => process.stdout.write(`${this.printer.style.plain(text)}\n`, written));
  }
}
