import { openSync, writeFileSync } from 'node:fs';
import type { Opts } from '../../config/opts.js';
import { locateNoRoom } from '../../core/full-disk.js';
import { didYouMean } from '../../core/suggest.js';
import { truthy, type Value } from '../../value/value.js';
import { type CommandLine, type FlagTable, UsageError } from '../flags/flags.js';
import { OUTPUTTERS } from './outputters.js';
import { Style } from './style.js';

export const OUTPUT_FLAGS = {
  out: {
    aliases: ['output'],
    value: 'FORMAT',
    summary: 'nested, highstate, json, yaml, table, txt, raw, pprint, newline_values_only or quiet.',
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
  /** The outputter that the function asked for. A name that we lack means `nested`. */
  readonly outputter?: string | undefined;
  readonly failed?: boolean;
}

/** Prints results in the chosen format. Make it before starting a job, so that a bad format or file loses nothing. */
export class Printer {
  readonly style: Style;
  readonly #format: string | undefined;
  readonly #file: number | undefined;

  constructor(
    readonly opts: Opts,
    line: OutputLine,
  ) {
    this.#format = opts.get('output');
    if (this.#format !== undefined && !OUTPUTTERS.has(this.#format)) {
      const hint = didYouMean(this.#format, OUTPUTTERS.keys()) || ` Use ${OUTPUT_FLAGS.out.summary}`;
      throw new UsageError(`The output format '${this.#format}' is not supported.${hint}`);
    }
    const path = opts.get('output_file');
    this.#file = path === undefined ? undefined : openSync(path, opts.get('output_file_append') ? 'a' : 'w');
    const wanted = truthy(opts.value('color') ?? true) && !line.has('no-color') && !process.env.NO_COLOR;
    const onTerminal = this.#file === undefined && process.stdout.isTTY;
    this.style = new Style(line.has('force-color') || (wanted && onTerminal), !opts.get('strip_colors'));
  }

  /** Whether the output is for a person, so that notes may stand between the results. */
  get forPeople(): boolean {
    return this.#format === undefined || this.#format === 'nested' || this.#format === 'highstate';
  }

  async print(data: Value, { outputter, failed = false }: PrintHints = {}): Promise<void> {
    // `highstate` can draw only state runs, so asking for it leaves the choice to the function.
    const name = this.#format === undefined || this.#format === 'highstate' ? this.#hinted(outputter) : this.#format;
    const text = await OUTPUTTERS.get(name)?.(data, { opts: this.opts, style: this.style, failed });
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

  #hinted(outputter: string | undefined): string {
    // A minion must not be able to hide its result.
    return outputter !== undefined && outputter !== 'quiet' && OUTPUTTERS.has(outputter)
      ? outputter
      : (this.#format ?? 'nested');
  }
}
