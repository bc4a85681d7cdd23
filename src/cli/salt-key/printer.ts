import type { KeyGroup } from '../../client/keys.js';
import type { Opts } from '../../config/opts.js';
import type { Logger } from '../../core/logger.js';
import { KEY_FOLDERS } from '../../store/key-store.js';
import { compareText } from '../../value/compare.js';
import { Dict, dict } from '../../value/value.js';
import { Printer } from '../output/printer.js';
import type { Colour } from '../output/style.js';
import type { KeyLine } from './flags.js';

/** Each group has either IDs alone or a text for each ID. */
export type KeyReport = ReadonlyMap<KeyGroup, readonly string[] | ReadonlyMap<string, string>>;

/** The groups are in the order of Salt's output. */
const SECTIONS: readonly (readonly [KeyGroup, string, Colour, Colour])[] = [
  ['local', 'Local Keys:', 'lightMagenta', 'magenta'],
  ['accepted', 'Accepted Keys:', 'lightGreen', 'green'],
  ['denied', 'Denied Keys:', 'lightMagenta', 'magenta'],
  ['pending', 'Unaccepted Keys:', 'lightRed', 'red'],
  ['rejected', 'Rejected Keys:', 'lightBlue', 'blue'],
];

/** Prints keys with Salt's `key` outputter, or whichever other was asked for. */
export class KeyPrinter {
  readonly #printer: Printer;
  readonly #ownFormat: boolean;
  readonly #quiet: boolean;

  private constructor(printer: Printer, ownFormat: boolean, quiet: boolean) {
    this.#printer = printer;
    this.#ownFormat = ownFormat;
    this.#quiet = quiet;
  }

  static async open(opts: Opts, line: KeyLine, log: Logger): Promise<KeyPrinter> {
    const ownFormat = (line.text('out') ?? 'key') === 'key';
    const printer = await Printer.open(ownFormat ? opts.with(dict({ output: null })) : opts, line, log);
    return new KeyPrinter(printer, ownFormat, line.has('quiet'));
  }

  /** `evenIfQuiet` is for keys that a question is about. */
  async report(report: KeyReport, evenIfQuiet = false): Promise<void> {
    if (this.#quiet && !evenIfQuiet) return;
    if (this.#ownFormat) return this.#printer.write(this.#lines(report).join('\n'));
    const groups = Array.from(report, ([group, keys]) => {
      return [group === 'local' ? group : KEY_FOLDERS[group], isList(keys) ? [...keys] : new Dict(keys)] as const;
    });
    return this.#printer.print(new Dict(groups));
  }

  /** Prints a sentence for the operator, to standard error if standard output is for a program. */
  say(text: string): void {
    if (this.#quiet) return;
    (this.#printer.forPeople ? process.stdout : process.stderr).write(`${this.#printer.style.plain(text)}\n`);
  }

  #lines(report: KeyReport): string[] {
    const { style } = this.#printer;
    return SECTIONS.flatMap(([group, title, titleColour, colour]) => {
      const keys = report.get(group);
      if (keys === undefined) return [];
      const ids = [...(isList(keys) ? keys : keys.keys())].sort(compareText);
      const rows = ids.map((id) => (isList(keys) ? id : `${id}:  ${keys.get(id)}`));
      return [style.paint(titleColour, title), ...rows.map((row) => style.paint(colour, row))];
    });
  }
}

function isList(keys: readonly string[] | ReadonlyMap<string, string>): keys is readonly string[] {
  return Array.isArray(keys);
}
