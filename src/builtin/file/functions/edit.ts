import { expandGlob } from '../../../config/expand-glob.js';
import { ArgumentError, CommandError } from '../../../core/errors.js';
import { splitWords } from '../../../core/shell-words.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../../plugin/function.js';
import { type Args, p } from '../../../plugin/params.js';
import { fileParam } from '../../../system/files/arguments.js';
import { unifiedDiff } from '../../../system/files/diff.js';
import { isFile } from '../../../system/files/inspect.js';
import { joinLines, linesOf } from '../../../system/files/lines.js';
import { appendLines, readTextFile, saveEdited, type TextFile } from '../../../system/files/text-file.js';
import { printable } from '../../../value/encodings.js';
import { fnmatch } from '../../../value/glob.js';
import { compileRegex, RegexFlag } from '../../../value/regex.js';
import { str } from '../../../value/repr.js';
import { stripStart } from '../../../value/strings.js';
import type { Value } from '../../../value/value.js';
import { blockAnchorParams, blockParams, replaceBlock } from '../edits/block.js';
import { Commenter, commentParams } from '../edits/comments.js';
import { datedBackup, editLine, lineParams } from '../edits/line.js';
import {
  compileSearch,
  readForPattern,
  replaceInText,
  replaceParams,
  replaceTextParams,
  searchParams,
} from '../edits/replace.js';
import { anyLineMatches, fileContains, readLimited } from '../operations/search.js';
import { patchCommand } from '../states/patch.js';

const path = fileParam.path('The file');
const dry_run = p.bool('Only report what would change').default(false);
const show_changes = p.bool('Give the diff, instead of whether there is one').default(true);
const ignore_if_missing = p.bool('Answer False for a missing file instead of failing').default(false);
const { regex, char, backup } = commentParams;
const toggleParams = { path, ...commentParams };

function existing(file: TextFile, name: string): TextFile {
  if (!file.exists) throw new ArgumentError(`File not found: ${name}`);
  return file;
}

interface Commit {
  readonly backup: string | null;
  readonly dry_run: boolean;
  readonly show_changes: boolean;
}

async function commit(file: TextFile, edited: string, a: Commit): Promise<Value> {
  if (edited !== file.text && !a.dry_run) await file.save(edited, { backup: a.backup });
  return a.show_changes ? file.diff(edited) : edited !== file.text;
}

/** Comments or uncomments the matching lines. The result is the diff of those lines alone, or False. */
async function toggle(a: Args<typeof toggleParams>, on: boolean): Promise<Value> {
  const file = existing(readTextFile(a.path), a.path);
  const commenter = new Commenter(a.regex, a.char);
  const before = linesOf(file.text);
  const after = on ? commenter.comment(before) : commenter.uncomment(before);
  const differs = (_: string, at: number): boolean => before[at] !== after[at];
  if (!before.some(differs)) return false;
  await file.save(after.join(''), { backup: a.backup });
  return printable(unifiedDiff(before.filter(differs), after.filter(differs)).join(''));
}

function lineWriter(summary: string, verb: string, write: (path: string, lines: string[]) => unknown): FunctionSpec {
  return defineFunction({
    summary,
    params: {
      path,
      lines: p.rest('The lines'),
      args: p.list('The lines, for those that hold an equals sign').optional(),
    },
    async run(a) {
      const lines = (a.args ?? a.lines).map(str);
      await write(a.path, lines);
      return `${verb} ${lines.length} lines to "${a.path}"`;
    },
  });
}

export const editFunctions: FunctionTable = {
  write: lineWriter("Replace a file's content with lines.", 'Wrote', (name, lines) =>
    saveEdited(name, Buffer.from(joinLines(lines))),
  ),
  append: lineWriter('Add lines to the end of a file.', 'Wrote', appendLines),
  prepend: lineWriter('Add lines to the start of a file.', 'Prepended', (name, lines) => {
    const file = readTextFile(name);
    return file.save(joinLines(lines) + file.text);
  }),
  replace: defineFunction({
    summary: 'Replace the matches of a regular expression in a file.',
    params: {
      path,
      ...replaceParams,
      dry_run,
      search_only: p.bool('Only tell whether the pattern is there').default(false),
      show_changes,
      ignore_if_missing,
      preserve_inode: p.bool('Makes no difference: a file with several hard links keeps them').default(true),
      ...replaceTextParams,
    },
    examples: ["salt '*' file.replace /etc/ssh/sshd_config '^#?UseDNS .*' 'UseDNS no'"],
    async run(a) {
      const file = readForPattern(a.path, a.pattern, a.encoding);
      if (!file.exists && a.ignore_if_missing) return false;
      const { text } = existing(file, a.path);
      if (a.search_only) return compileSearch(a.pattern, a.flags, a.encoding).search(text) !== undefined;
      return commit(file, replaceInText(text, a), a);
    },
  }),
  blockreplace: defineFunction({
    summary: 'Replace the text between two markers in a file.',
    params: {
      path,
      ...blockParams,
      dry_run,
      show_changes,
      append_newline: p.bool('Add a newline to the content; None adds one if it has none').optional(false),
      ...blockAnchorParams,
    },
    run(a) {
      const file = existing(readTextFile(a.path), a.path);
      return commit(file, replaceBlock(file.text, a), a);
    },
  }),
  line: defineFunction({
    summary: 'Insert, replace or delete a line of a file.',
    params: { path, ...lineParams },
    async run(a) {
      if (!isFile(a.path) && a.quiet) return false;
      if (!isFile(a.path)) throw new CommandError(`File "${a.path}" does not exists or is not a file.`);
      const file = readTextFile(a.path);
      return (await commit(file, editLine(file.text, a), { ...a, backup: datedBackup(a), dry_run: false })) || false;
    },
  }),
  comment: defineFunction({
    summary: 'Comment out the lines of a file that match.',
    params: toggleParams,
    run: (a) => toggle(a, true),
  }),
  uncomment: defineFunction({
    summary: 'Uncomment the lines of a file that match.',
    params: toggleParams,
    run: (a) => toggle(a, false),
  }),
  comment_line: defineFunction({
    summary: 'Comment or uncomment the lines of a file that match.',
    params: { path, regex, char, cmnt: p.bool('False uncomments').default(true), backup },
    run: (a) => toggle(a, a.cmnt),
  }),
  search: defineFunction({
    summary: 'Tell whether a regular expression is found in a file.',
    params: {
      path,
      pattern: replaceParams.pattern,
      ...searchParams,
      ignore_if_missing,
      multiline: p.bool('Add the MULTILINE flag').default(false),
    },
    run(a) {
      const file = readForPattern(a.path, a.pattern);
      if (!file.exists && a.ignore_if_missing) return false;
      const regex = compileSearch(a.pattern, a.flags | (a.multiline ? RegexFlag.MULTILINE : 0));
      return regex.search(existing(file, a.path).text) !== undefined;
    },
  }),
  contains: defineFunction({
    summary: 'Tell whether a file holds some text.',
    params: { path, text: p.str('The text') },
    run: (a) => isFile(a.path) && fileContains(a.path, a.text.trim()),
  }),
  contains_glob: defineFunction({
    summary: "Tell whether a file's whole content matches a glob.",
    params: { path, glob_expr: p.str('The glob') },
    run: (a) => isFile(a.path) && fnmatch(readLimited(a.path).toString(), a.glob_expr),
  }),
  contains_regex: defineFunction({
    summary: 'Tell whether a regular expression is found in any line of a file.',
    params: {
      path,
      regex: replaceParams.pattern,
      lchar: p.str('Characters to take off the start of each line').default(''),
    },
    run(a) {
      const regex = compileRegex(a.regex);
      const prepare = (line: string): string => stripStart(line.replace(/\r\n$/, '\n'), a.lchar);
      return isFile(a.path) && anyLineMatches(a.path, regex, prepare);
    },
  }),
  sed: defineFunction({
    summary: 'Edit a file with the sed program, and give its output and status. Prefer `file.replace`.',
    params: {
      path,
      before: p.str('An extended regular expression'),
      after: p.str('Its replacement'),
      limit: p.str('Only in lines that match this').default(''),
      backup,
      options: p.str('Options for sed, ending with -e').default('-r -e'),
      flags: p.str("The flags of sed's s command").default('g'),
      escape_all: p.bool('Take the three texts literally').default(false),
      negate_match: p.bool('Only in lines that do not match limit').default(false),
    },
    run(a, ctx) {
      if (!isFile(a.path)) return new Outcome(false, 1);
      const quoted = (text: string): string => text.replace(a.escape_all ? /[/^.[$()|*+?{]/g : /\//g, '\\$&');
      const lines = `${a.limit && `/${quoted(a.limit)}/`}${a.negate_match ? '!' : ''}`;
      const script = `${lines}s/${quoted(a.before)}/${quoted(a.after)}/${a.flags}`;
      return ctx.invoke('cmd.run_all', [
        ['sed', `-i${a.backup ?? ''}`, ...splitWords(a.options), script, '--', a.path],
      ]);
    },
  }),
  grep: defineFunction({
    summary: 'Run grep on files, and give its output and status.',
    params: {
      path: fileParam.path('The file; it may be a glob'),
      pattern: p.str('The pattern'),
      opts: p.rest('Options, one in each'),
    },
    examples: ["salt '*' file.grep /etc/passwd nobody -- -i"],
    run(a, ctx) {
      const files = expandGlob(a.path);
      const argv = ['grep', ...a.opts.map((option) => str(option).trim()), '-e', a.pattern, '--'];
      return ctx.invoke('cmd.run_all', [[...argv, ...(files.length > 0 ? files : [a.path])]]);
    },
  }),
  patch: defineFunction({
    summary: 'Run patch on a file or folder, and give its output and status.',
    params: {
      originalfile: fileParam.path('The file or folder'),
      patchfile: fileParam.path('The patch'),
      options: p.str('More options for patch').default(''),
      dry_run,
    },
    run(a, ctx) {
      const options = [...splitWords(a.options), ...(a.dry_run ? ['--dry-run'] : [])];
      return ctx.invoke('cmd.run_all', [patchCommand(a.originalfile, a.patchfile, options)]);
    },
  }),
};
