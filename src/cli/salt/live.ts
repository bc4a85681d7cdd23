import type { JobProgress } from '../../plugin/context.js';
import { Highstate } from '../output/highstate.js';
import type { Printer } from '../output/printer.js';
import { readStateResult } from '../output/state-result.js';
import { linesOf } from '../output/style.js';

/** A line that has not ended by this length is shown anyway. */
const LONGEST_HELD = 4096;

/** Shows minions' progress on standard error, whole lines at a time, each after its minion's ID. */
export class LiveView {
  readonly #unfinished = new Map<string, string>();
  readonly #highstate: Highstate;

  constructor(private readonly printer: Printer) {
    this.#highstate = new Highstate(printer.opts, printer.style);
  }

  show(id: string, progress: JobProgress): void {
    if (progress.kind === 'state') {
      this.flush(id);
      this.#write(id, this.#highstate.terse(readStateResult(progress.key, progress.result)));
      return;
    }
    const text = (this.#unfinished.get(id) ?? '') + progress.text;
    const afterLastLine = text.lastIndexOf('\n') + 1;
    const end = text.length - afterLastLine > LONGEST_HELD ? text.length : afterLastLine;
    this.#unfinished.set(id, text.slice(end));
    this.#writeOutput(id, text.slice(0, end));
  }

  flush(id: string): void {
    this.#writeOutput(id, this.#unfinished.get(id) ?? '');
    this.#unfinished.delete(id);
  }

  #writeOutput(id: string, text: string): void {
    for (const line of linesOf(text)) this.#write(id, `  ${this.printer.style.plain(line)}`);
  }

  #write(id: string, safeText: string): void {
    process.stderr.write(`${this.printer.style.paint('cyan', `[${id}]`)}${safeText}\n`);
  }
}
