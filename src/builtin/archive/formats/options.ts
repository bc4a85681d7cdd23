import { CommandError } from '../../../core/errors.js';
import { splitWords } from '../../../core/shell-words.js';
import { lastPartOf, withoutTrailingSlashes } from '../../../system/files/paths.js';
import { compileGlob } from '../../../value/glob.js';
import type { ArchiveFormat, Member } from './member.js';
import { stripped } from './read.js';
import { parseTransform, type Transform } from './transform.js';

/** How to extract: what Salt would pass to tar or unzip as options. */
export interface ExtractOptions {
  /** The name to extract a member under, or '' to leave it out. */
  readonly rename: (name: string) => string;
  /** What a symbolic link is to lead to. */
  readonly retarget: (target: string) => string;
  readonly select: (member: Member) => boolean;
  readonly keepOwners: boolean;
  readonly numericOwners: boolean;
  readonly keepModes: boolean;
  /** Bits to take out of each mode. */
  readonly umask: number;
  readonly keepTimes: boolean;
  /** Which of the files that are there already to replace. */
  readonly overwrite: 'all' | 'older' | 'none';
  /** Whether a folder that is there already gets the archive's owner, mode and time. */
  readonly resetFolders: boolean;
  /** The options to run tar itself with, where they ask for attributes that Node cannot set. */
  readonly forTar?: readonly string[];
}

export const PLAIN_EXTRACTION: ExtractOptions = {
  rename: (name) => name,
  retarget: (target) => target,
  select: () => true,
  keepOwners: true,
  numericOwners: false,
  keepModes: true,
  umask: 0,
  keepTimes: true,
  overwrite: 'all',
  resetFolders: true,
};

type Switches = readonly (readonly [option: RegExp, effect: Partial<ExtractOptions>])[];

/** These name the task or the kind of compression, which is read from the archive itself. */
const IMPLIED =
  /^-[xvfzjJa]$|^--(extract|get|verbose|(gun|g|ung)?zip|bzip2|xz|lzma|zstd|auto-compress|use-compress-program=(un|p|lb)?(i?gz|gzip|bzip2|xz|zstd)( -d)?)$/;
/** Only the last of these keeps tar itself from failing for a file that is there. */
const KEEPS_OLD = /^(-k|--keep-old-files|--skip-old-files)$/;
const ATTRIBUTE_OPTIONS = /^--(xattrs(-(in|ex)clude=.*)?|acls|selinux)$/;

/** The names that GNU tar leaves out under each of these options. It still extracts what is in such a folder. */
const EXCLUDED_KINDS: ReadonlyMap<string, string> = new Map([
  [
    '--exclude-vcs',
    'CVS RCS SCCS .cvsignore .svn .git .gitignore .gitattributes .gitmodules .arch-ids {arch} =RELEASE-ID ' +
      '=meta-update =update .bzr .bzrignore .bzrtags .hg .hgignore .hgtags _darcs',
  ],
  ['--exclude-backups', '.#* *~ #*#'],
]);

const TAR_SWITCHES: Switches = [
  [IMPLIED, {}],
  [ATTRIBUTE_OPTIONS, {}],
  [/^-[pU]$|^--((same|preserve)-permissions|same-owner|wildcards|overwrite(-dir)?|unlink-first|force-local)$/, {}],
  [/^--(no-(xattrs|acls|selinux)|delay-directory-restore|warning=.*|totals|checkpoint(=\d+)?)$/, {}],
  [/^(-o|--no-same-owner)$/, { keepOwners: false }],
  [/^--numeric-owner$/, { numericOwners: true }],
  [/^(-m|--touch)$/, { keepTimes: false }],
  [KEEPS_OLD, { overwrite: 'none' }],
  [/^--keep-newer-files$/, { overwrite: 'older' }],
  [/^--no-overwrite-dir$/, { resetFolders: false }],
  // These count only when tar makes an archive.
  [/^--(owner|group)=/, {}],
];

const ZIP_SWITCHES: Switches = [
  [/^-[oq]$/, {}],
  [/^-n$/, { overwrite: 'none' }],
  [/^-j$/, { rename: lastPartOf }],
];

/** Reads the usual options of tar or unzip. Any other is refused, as a plan has to know what will be extracted. */
export function parseOptions(text: string, format: ArchiveFormat): ExtractOptions {
  const words = separateOptions(splitWords(text), format);
  const [included, excluded, transforms]: [string[], string[], Transform[]] = [[], [], []];
  const skipped: ((name: string) => boolean)[] = [];
  let [options, anchored, strip, topLevel] = [PLAIN_EXTRACTION, true, 0, ''];
  for (const word of words) {
    const value = word.slice(word.indexOf('=') + 1);
    const [, count] = /^--strip(?:-components?)?=(\d+)$/.exec(word) ?? [];
    const [, effect] = (format === 'tar' ? TAR_SWITCHES : ZIP_SWITCHES).find(([option]) => option.test(word)) ?? [];
    if (effect) options = { ...options, ...effect };
    else if (count !== undefined) strip = Number(count);
    else if (/^--(transform|xform)=/.test(word)) transforms.push(parseTransform(value));
    else if (word.startsWith('--one-top-level=')) topLevel = withoutTrailingSlashes(value);
    else if (word === '--no-anchored') anchored = false;
    else if (word.startsWith('--exclude=')) excluded.push(value);
    else if (format === 'tar' && EXCLUDED_KINDS.has(word))
      skipped.push(...(EXCLUDED_KINDS.get(word) ?? '').split(' ').map((glob) => compileGlob(glob)));
    else if (word === '--no-same-permissions') options = { ...options, umask: process.umask() | 0o7000 };
    else if (!word.startsWith('-')) included.push(word);
    else
      throw new CommandError(`The ${format} option '${word}' is not supported. Run the program with cmd.run instead.`);
  }
  const [isIncluded, isExcluded] = [nameTest(included, anchored), nameTest(excluded, false)];
  const isSkipped = (name: string): boolean =>
    skipped.some((matches) => matches(lastPartOf(withoutTrailingSlashes(name))));
  // Whatever order they are written in, tar transforms a name, then strips it, then puts it in the top folder.
  const transformed = (name: string): string => transforms.reduce((text, one) => one.name(text), options.rename(name));
  return {
    ...options,
    forTar: words.some((word) => ATTRIBUTE_OPTIONS.test(word))
      ? words.filter((word) => !IMPLIED.test(word)).map((word) => (KEEPS_OLD.test(word) ? '--skip-old-files' : word))
      : undefined,
    rename: (name) => below(topLevel, stripped(transformed(name), strip)),
    retarget: (target) => transforms.reduce((text, one) => one.linkTarget(text), target),
    select: ({ name }) => (included.length === 0 || isIncluded(name)) && !isExcluded(name) && !isSkipped(name),
  };
}

function below(folder: string, name: string): string {
  const isThere = `${name.replace(/^(\.\/)+/, '')}/`.startsWith(`${folder}/`);
  return folder === '' || name === '' || isThere ? name : `${folder}/${name}`;
}

/** Splits runs of letters, and joins each long option to its value. */
function separateOptions(words: string[], format: ArchiveFormat): string[] {
  const options: string[] = [];
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const isOldStyle = format === 'tar' && options.length === 0 && /^[a-zA-Z]+$/.test(word);
    if (word === '-I') options.push(`--use-compress-program=${words.shift()}`);
    else if (isOldStyle || /^-[a-zA-Z]+$/.test(word))
      options.push(...Array.from(word.replace('-', ''), (letter) => `-${letter}`));
    else if (
      /^--(strip(-components?)?|exclude|use-compress-program|transform|xform|owner|group|xattrs-(in|ex)clude)$/.test(
        word,
      )
    )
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
