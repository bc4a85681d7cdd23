import { readFileSync } from 'node:fs';
import { readArgument } from '../../languages/yaml/simple-argument.js';
import { splitKeyword, toWireArgs } from '../../plugin/wire-args.js';
import { Dict, type Value } from '../../value/value.js';
import type { CommandLine, FlagTable } from './flags.js';

export const ARGUMENT_FLAGS = {
  'no-parse': { value: 'NAMES', summary: 'Keyword arguments, separated by commas, to pass as text and not as YAML.' },
  'args-stdin': { summary: 'Read further arguments from standard input, one a line.' },
} as const satisfies FlagTable;

type ArgumentLine = CommandLine<keyof typeof ARGUMENT_FLAGS>;

/** Returns the words after the flags, and then those from standard input under `--args-stdin`. */
export function allWords(line: ArgumentLine): readonly string[] {
  if (!line.has('args-stdin')) return line.words;
  return [
    ...line.words,
    ...readFileSync(0, 'utf8')
      .split(/\r?\n/)
      .filter((word) => word !== ''),
  ];
}

/** Turns `word` and `name=value` arguments into a job's `arg` list. */
export async function wireArguments(words: readonly string[], line: ArgumentLine): Promise<Value[]> {
  const verbatim =
    line
      .text('no-parse')
      ?.split(',')
      .map((name) => name.trim()) ?? [];
  const args: Value[] = [];
  const kwargs = new Dict();
  for (const word of words) {
    const [name, text] = splitKeyword(word) ?? [undefined, word];
    // A job ID is too large for the integers of the wire format.
    const value =
      (name !== undefined && verbatim.includes(name)) || /^\d{20}$/.test(text) ? text : await readArgument(text);
    if (name === undefined) args.push(value);
    else kwargs.set(name, value);
  }
  return toWireArgs({ args, kwargs });
}
