import { existsSync, openSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Opts } from '../../config/opts.js';
import { messageOf } from '../../core/errors.js';
import { locateNoRoom } from '../../core/full-disk.js';
import type { Logger } from '../../core/logger.js';
import { truthy, type Value } from '../../value/value.js';
import { type CommandLine, type FlagTable, UsageError } from '../flags/flags.js';
import { OUTPUTTERS } from './outputters.js';
import type { PluginOutputters } from './plugin.js';
import type { Renders } from './profile.js';
import { Style } from './style.js';

export const OUTPUT_FLAGS = {
  out: {
    aliases: ['output'],
    value: 'FORMAT',
    summary: 'nested, highstate, profile, json, yaml, table, txt, raw, pprint, newline_values_only, quiet or a plugin.',
  },
  'out-indent': {
    aliases: ['output-indent'],
    value: 'SPACES',
    summary: 'Indent of json and yaml; negative for one line.',
  },
  'out-file': { aliases: ['output-file'], value: 'FILE', summary: 'Write the results to this file.' },
  'out-file-append': { aliases: ['output-file-append'], summary: 'Add to that file instead of replacing it.' },
  'no-color': { aliases: ['no-colour'], summary: 'Never use colour.' },
  'force-color': { aliases: ['force-colour'], summary: 'Use colour even when not on a terminal.' },
  'state-output': {
    aliases: ['state_output'],
    value: 'MODE',
    summary: 'full, terse, mixed, changes or filter; add _id to show IDs.',
  },
  'state-verbose': {
    aliases: ['state_verbose'],
    value: 'True|False',
    summary: 'Whether to show states that changed nothing.',
  },
  'output-diff': { summary: 'Show only states that changed or failed.' },
} as const satisfies FlagTable;

type OutputLine = CommandLine<keyof typeof OUTPUT_FLAGS>;

/** Returns the options that the output flags set. */
export function outputOverrides(line: OutputLine): Record<string, Value | undefined> {
  const mode = line.text('state-output');
  if (mode !== undefined && !/^(full|terse|mixed|changes|filter)(_id)?$/i.test(mode)) {
    throw new UsageError(`--state-output takes ${OUTPUT_FLAGS['state-output'].summary}`);
  }
  const verbose = line.text('state-verbose');
  return {
    output: line.text('out'),
    output_indent: line.text('out-indent') === 'pretty' ? 'pretty' : line.number('out-indent'),
    output_file: line.text('out-file'),
    output_file_append: line.has('out-file-append') || undefined,
    state_output: mode,
    state_verbose: verbose === undefined ? undefined : !/^(false|no|off|0)$/i.test(verbose),
    state_output_diff: line.has('output-diff') || undefined,
  };
}

export interface PrintHints {
  /** The outputter that the function asked for. A name that we and the tree lack means `nested`. */
  readonly outputter?: string | undefined;
  readonly failed?: boolean;
  readonly renders?: Renders;
}

/** This spares most commands the code that looks for plugins. */
function mayHaveOutputters(opts: Opts): boolean {
  const named = opts.get('outputter_dirs').length + opts.get('module_dirs').length;
  return named > 0 || existsSync(join(opts.get('extension_modules'), 'output'));
}

/** Prints results in the chosen format. Make it before starting a job, so that a bad format or file loses nothing. */
export class Printer {
  readonly style: Style;
  readonly #format: string | undefined;
  #file: number | undefined;
  #plugins: PluginOutputters | undefined;

  private constructor(
    readonly opts: Opts,
    line: OutputLine,
    private readonly log: Logger,
  ) {
    this.#format = opts.get('output');
    const wanted = truthy(opts.value('color') ?? true) && !line.has('no-color') && !process.env.NO_COLOR;
    const onTerminal = opts.get('output_file') === undefined && process.stdout.isTTY;
    this.style = new Style(line.has('force-color') || (wanted && onTerminal), !opts.get('strip_colors'));
  }

  static async open(opts: Opts, line: OutputLine, log: Logger): Promise<Printer> {
    const printer = new Printer(opts, line, log);
    const [format, path] = [opts.get('output'), opts.get('output_file')];
    const isForeign = format !== undefined && !OUTPUTTERS.has(format);
    if (isForeign || mayHaveOutputters(opts))
      printer.#plugins = new (await import('./plugin.js')).PluginOutputters(opts, printer.style, log);
    if (format !== undefined && (isForeign || printer.#inTree(format))) await printer.#plugins?.check(format);
    if (path !== undefined) printer.#file = openSync(path, opts.get('output_file_append') ? 'a' : 'w');
    return printer;
  }

  /** Whether the output is for a person, so that notes may stand between the results. */
  get forPeople(): boolean {
    return (
      this.#format === undefined ||
      this.#format === 'nested' ||
      this.#format === 'highstate' ||
      this.#format === 'profile'
    );
  }

  async print(data: Value, { outputter, failed = false, renders }: PrintHints = {}): Promise<void> {
    // `highstate` can draw only state runs, so asking for it leaves the choice to the function.
    const name = this.#format === undefined || this.#format === 'highstate' ? this.#hinted(outputter) : this.#format;
    const builtin = OUTPUTTERS.get(name);
    const own = builtin && !this.#inTree(name) ? undefined : await this.#byPlugin(name, data);
    const text =
      own ??
      (await (builtin ?? OUTPUTTERS.get('nested'))?.(data, { opts: this.opts, style: this.style, failed, renders }));
    if (text) await this.write(text);
  }

  /** Writes text that is already safe, and waits while the reader is behind. */
  async write(text: string): Promise<void> {
    try {
      if (this.#file !== undefined) return writeFileSync(this.#file, `${text}\n`);
    } catch (error) {
      throw locateNoRoom(error, this.opts.get('output_file') ?? '');
    }
    await new Promise((written) => process.stdout.write(`${text}\n`, written));
  }

  /** Undefined if a built-in outputter must step in, so that no result is lost. */
  async #byPlugin(name: string, data: Value): Promise<string | undefined> {
    try {
      const text = await this.#plugins?.text(name, data);
      return text === '' && name !== this.#format ? undefined : text;
    } catch (error) {
      this.log.error(`The outputter '${name}' failed: ${messageOf(error)}`);
      process.exitCode = 1;
      return undefined;
    }
  }

  #inTree(name: string): boolean {
    return this.#plugins?.inTree.has(name) ?? false;
  }

  #hinted(outputter: string | undefined): string {
    // A minion must not be able to hide its result.
    return outputter !== undefined && outputter !== 'quiet' && (OUTPUTTERS.has(outputter) || this.#inTree(outputter))
      ? outputter
      : (this.#format ?? 'nested');
  }
}
