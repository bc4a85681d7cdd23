import { readlinkSync, symlinkSync } from 'node:fs';
import { ArgumentError, CommandError } from '../../../core/errors.js';
import { type Args, Param, p } from '../../../plugin/params.js';
import { fileParam } from '../../../system/files/arguments.js';
import { isLink } from '../../../system/files/inspect.js';
import { terminated } from '../../../system/files/lines.js';
import { readTextFile, type TextFile } from '../../../system/files/text-file.js';
import { swapInLink } from '../../../system/files/trees.js';
import { compileRegex, escapeRegex, type Regex, RegexFlag } from '../../../value/regex.js';
import { str } from '../../../value/repr.js';
import { sequenceOf, type Value } from '../../../value/value.js';

const { IGNORECASE: I, MULTILINE: M, DOTALL: S, VERBOSE: X, UNICODE: U, ASCII: A } = RegexFlag;
const FLAGS_BY_NAME: ReadonlyMap<string, number> = new Map(Object.entries({ ...RegexFlag, I, M, S, X, U, A }));

function toFlags(value: Value): number {
  if (typeof value === 'number') return value;
  return (sequenceOf(value) ?? [value]).reduce<number>((flags, name) => {
    const flag = FLAGS_BY_NAME.get(str(name).toUpperCase());
    if (flag === undefined) throw new ArgumentError(`has an invalid re flag: ${str(name)}`);
    return flags | flag;
  }, 0);
}

export const searchParams = {
  flags: new Param("Python's regex flags, as names such as IGNORECASE or as a number", 'list', toFlags).default(M),
  bufsize: p.any('Makes no difference: the whole file is searched').default(1),
};

export const backupParam = { backup: fileParam.text("An ending for the old file's copy, or False for none", '.bak') };

export const replaceParams = {
  pattern: p.str("A regular expression in Python's dialect"),
  repl: p.str('The replacement, in which \\1 or \\g<name> stands for a group'),
  count: p.int('How many matches to replace; 0 for all').default(0),
  ...searchParams,
  append_if_not_found: p.bool('If nothing matches, add a line at the end').default(false),
  prepend_if_not_found: p.bool('If nothing matches, add a line at the start').default(false),
  not_found_content: p.str('That line, if it is not repl').optional(),
  ...backupParam,
};

export const replaceTextParams = {
  backslash_literal: p.bool('Take backslashes in repl literally').default(false),
  encoding: fileParam.text("The file's encoding, if it is not UTF-8 and has no byte order mark"),
};

type ReplaceArgs = Args<typeof replaceParams & typeof replaceTextParams>;

/**
 * A pattern that names a carriage return sees the file's own line endings. Any other sees CRLF as a plain newline.
 * The backup of a linked file is made beside that file, so saving also puts a link to the backup beside the link.
 */
export function readForPattern(path: string, pattern: string, encoding: string | null = null): TextFile {
  const file = readTextFile(path, { encoding, rawEndings: /\r|\\r|\\x0d|\\015/i.test(pattern) });
  const save: TextFile['save'] = async (edited, options = {}) => {
    const { backup } = options;
    await file.save(edited, options);
    if (backup && isLink(path)) swapInLink(path + backup, (link) => symlinkSync(readlinkSync(path) + backup, link));
  };
  return { ...file, save };
}

/** Salt searches bytes unless it is told the encoding, and then classes such as `\w` hold only ASCII. */
export function compileSearch(pattern: string, flags: number, encoding: string | null = null): Regex {
  return compileRegex(pattern, encoding !== null || flags & U ? flags : flags | A);
}

export function replaceInText(text: string, a: ReplaceArgs): string {
  if (a.append_if_not_found && a.prepend_if_not_found) {
    throw new CommandError('Only one of append and prepend_if_not_found is permitted');
  }
  const regex = compileSearch(a.pattern, a.flags, a.encoding);
  const replaced = regex.subn(a.backslash_literal ? () => a.repl : a.repl, text, a.count);
  if (replaced.count > 0 || !(a.append_if_not_found || a.prepend_if_not_found)) return replaced.text;
  const line = a.not_found_content ?? a.repl;
  if (line === '' || compileRegex(`^${escapeRegex(line)}\r?$`, (a.flags & I) | M).search(text)) return text;
  return a.prepend_if_not_found ? `${line}\n${text}` : `${terminated(text)}${line}\n`;
}
