import { CommandError } from '../../../../core/errors.js';
import { splitWords } from '../../../../core/shell-words.js';
import { compileGlob } from '../../../../value/glob.js';
import { lastPartOf, withoutTrailingSlashes } from '../paths.js';
import type { ArchiveFormat, Member } from './member.js';
import { stripped } from './read.js';

/** How to extract: what Salt would pass to tar or unzip as options. */
export interface ExtractOptions {
  /** The name to extract a member under, or '' to leave it out. */
  readonly rename: (name: string) => string;
  readonly select: (member: Member) => boolean;
  readonly keepOwners: boolean;
  readonly numericOwners: boolean;
  readonly keepModes: boolean;
  /** Bits to take out of each mode. */
  readonly umask: number;
  readonly keepTimes: boolean;
  readonly overwrite: boolean;
}

export const PLAIN_EXTRACTION: ExtractOptions = {
  rename: (name) => name,
  select: () => true,
  keepOwners: true,
  numericOwners: false,
  keepModes: true,
  umask: 0,
  keepTimes: true,
  overwrite: true,
};

type Switches = readonly (readonly [option: RegExp, effect: Partial<ExtractOptions>])[];

const TAR_SWITCHES: Switches = [
  // The kind of compression is read from the archive itself.
  [/^-[xvfzjJap]$|^--(extract|verbose|(gun|g|ung)?zip|bzip2|xz|lzma|zstd|auto-compress|wildcards|overwrite)$/, {}],
  [
    /^--((same|preserve)-permissions|same-owner|warning=.*|use-compress-program=(un|p|lb)?(i?gz|gzip|bzip2|xz|zstd)( -d)?)$/,
    {},
  ],
  [/^(-o|--no-same-owner)$/, { keepOwners: false }],
  [/^--numeric-owner$/, { numericOwners: true }],
  [/^(-m|--touch)$/, { keepTimes: false }],
  [/^(-k|--keep-old-files|--skip-old-files)$/, { overwrite: false }],
];

const ZIP_SWITCHES: Switches = [
  [/^-[oq]$/, {}],
  [/^-n$/, { overwrite: false }],
  [/^-j$/, { rename: lastPartOf }],
];

/** Reads the usual options of tar or unzip. Any other is refused, as the archive is not handed to those programs. */
export function parseOptions(text: string, format: ArchiveFormat): ExtractOptions {
  const words = separateOptions(splitWords(text), format);
  const [included, excluded]: [string[], string[]] = [[], []];
  let options = PLAIN_EXTRACTION;
  for (const word of words) {
    const [, count] = /^--strip(?:-components?)?=(\d+)$/.exec(word) ?? [];
    const [, effect] = (format === 'tar' ? TAR_SWITCHES : ZIP_SWITCHES).find(([option]) => option.test(word)) ?? [];
    if (effect) options = { ...options, ...effect };
    else if (count !== undefined) options = { ...options, rename: (name) => stripped(name, Number(count)) };
    else if (word.startsWith('--exclude=')) excluded.push(word.slice('--exclude='.length));
    else if (word === '--no-same-permissions') options = { ...options, umask: process.umask() | 0o7000 };
    else if (!word.startsWith('-')) included.push(word);
    else
      throw new CommandError(`The ${format} option '${word}' is not supported. Run the program with cmd.run instead.`);
  }
  const [isIncluded, isExcluded] = [nameTest(included, true), nameTest(excluded, false)];
  return { ...options, select: ({ name }) => (included.length === 0 || isIncluded(name)) && !isExcluded(name) };
}

/** Splits runs of letters, and joins each long option to its value. */
function separateOptions(words: string[], format: ArchiveFormat): string[] {
  const options: string[] = [];
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const isOldStyle = format === 'tar' && options.length === 0 && /^[a-zA-Z]+$/.test(word);
    if (word === '-I') options.push(`--use-compress-program=${words.shift()}`);
    else if (isOldStyle || /^-[a-zA-Z]+$/.test(word))
      options.push(...Array.from(word.replace('-', ''), (letter) => `-${letter}`));
    else if (/^--(strip(-components?)?|exclude|use-compress-program)$/.test(word))
      options.push(`${word}=${words.shift()}`);
    else options.push(word);
  }
  return options;
}

/** As in tar, a pattern that matches a folder matches all that is in it. Unless anchored, it may start at any part. */
function nameTest(patterns: readonly string[], anchored: boolean): (name: string) => boolean {
  const tests = patterns
    .map(withoutTrailingSlashes)
    .flatMap((pattern) => (anchored ? [pattern] : [pattern, `*/${pattern}`]))
    .map((pattern) => compileGlob(`${pattern}/*`));
  return (name) => tests.some((matches) => matches(`${name}/`));
}
