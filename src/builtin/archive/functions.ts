import { relative, resolve } from 'node:path';
import { expandGlob } from '../../config/expand-glob.js';
import { isWithin } from '../../core/confine.js';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { splitWords } from '../../core/shell-words.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../plugin/function.js';
import { Param, p } from '../../plugin/params.js';
import { toItems } from '../../system/command/params.js';
import { fileParam } from '../../system/files/arguments.js';
import { isDirectory, isFile, pathsBelow } from '../../system/files/inspect.js';
import { bareLines } from '../../system/files/lines.js';
import { makeFolders } from '../../system/files/permissions.js';
import { Source } from '../../system/files/sources.js';
import { defaultSaltenv, renderText } from '../../tree/render/templates.js';
import { isGlob } from '../../value/glob.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { extractArchive } from './formats/extract.js';
import { ARCHIVE_FORMATS, type Archive, type ArchiveFormat, guessFormat, type Member } from './formats/member.js';
import { PLAIN_EXTRACTION } from './formats/options.js';
import {
  contentsOf,
  foldersAbove,
  isEncrypted,
  listMembers,
  sortedOnce,
  stripped,
  trimmed,
  trimParam,
} from './formats/read.js';

const sources = new Param('Paths or globs: a list, or text with commas', 'list', toItems);
const excludes = new Param('Members to leave out: a list, or text with commas', 'list', toItems).default(null);
const template = fileParam.text('The engine that renders the paths: jinja');
const runas = fileParam.text('The user to run it as');
const cwd = fileParam.text('The folder to run it in');
const zip_file = p.str('The archive');
const dest = p.str('The folder to extract into');
const password = p.str('Its password').optional();
const fetchParams = {
  saltenv: p.str('The environment for a salt:// URL').default('base'),
  source_hash: fileParam.text('The checksum that it must have'),
  use_etag: p.bool('Download it only if the server has a new ETag').default(false),
};
const name = p.str('The archive: a path, or a salt:// or HTTP(S) URL');
const clean = p.bool("Remove it from the minion's cache afterwards").default(false);

interface Invocation {
  readonly template: string | null;
  readonly runas?: Value;
  readonly cwd?: string | null;
}

async function rendered(ctx: Context, text: string, { template: pipe }: Invocation): Promise<string> {
  return pipe === null ? text : renderText(ctx, { source: text, file: 'a path', saltenv: defaultSaltenv(ctx), pipe });
}

/** Globs are relative to `cwd`, as the program's own paths are. */
async function expanded(ctx: Context, patterns: readonly string[], a: Invocation): Promise<string[]> {
  const paths: string[] = [];
  for (const given of patterns) {
    const pattern = await rendered(ctx, given, a);
    const base = a.cwd && !pattern.startsWith('/') ? `${a.cwd}/` : '';
    if (!isGlob(pattern)) paths.push(pattern);
    else for (const path of expandGlob(base + pattern)) paths.push(path.slice(base.length));
  }
  return paths;
}

/** Runs a program and returns the lines that it prints, with its exit status. */
async function runArchiver(
  ctx: Context,
  words: readonly string[],
  paths: readonly string[],
  a: Invocation,
): Promise<Outcome> {
  const argv: string[] = [];
  for (const word of words) argv.push(await rendered(ctx, word, a));
  // A file's name must not be read as an option.
  for (const path of paths) argv.push(path.startsWith('-') ? `./${path}` : path);
  const ran = await ctx.call('cmd.run_all', [argv], dict({ cwd: a.cwd, runas: a.runas, redirect_stderr: true }));
  const field = (key: string): Value => (ran instanceof Dict ? (ran.get(key) ?? null) : null);
  return new Outcome(bareLines(str(field('stdout'))), Number(field('retcode')));
}

function compressor(program: string, summary: string, key: 'sourcefile' | 'gzipfile'): FunctionSpec {
  return defineFunction({
    summary,
    params: {
      ...({ [key]: p.str('The file') } as Record<typeof key, Param<string>>),
      template,
      runas,
      options: p.str('More options').optional(),
    },
    run: async (a, ctx) =>
      runArchiver(ctx, [program, ...splitWords(a.options ?? '')], [await rendered(ctx, a[key], a)], a),
  });
}

async function withArchive(
  ctx: Context,
  a: { name: string; clean: boolean; saltenv: string; source_hash: string | null; use_etag: boolean },
  format: ArchiveFormat,
  use: (archive: Archive) => Promise<Value>,
): Promise<Value> {
  const source = new Source(ctx, a.name, a.saltenv, a.source_hash);
  const checksum = await source.expectedChecksum({ skip_verify: a.source_hash === null });
  const path = await source.fetch({ checksum, use_etag: a.use_etag });
  const result = await use({ path, format, shown: source.shown });
  if (a.clean) source.forget();
  return result;
}

/** A zip archive need not list its folders. */
function withFolders(members: readonly Member[]): Pick<Member, 'name' | 'kind'>[] {
  const folders = members.flatMap((member) => foldersAbove(member.name));
  return [...members, ...folders.map((folder) => ({ name: folder, kind: 'folder' as const }))];
}

/** Each file and folder at or below the paths, by its name in a new archive. */
function zipEntries(paths: readonly string[], base: string | null): Map<string, string> {
  const entries = new Map<string, string>();
  for (const given of paths) {
    if (base === null && !given.startsWith('/')) throw new ArgumentError("Relative paths require the 'cwd' parameter");
    const root = resolve(base ?? '/', given);
    if (!isFile(root) && !isDirectory(root)) throw new CommandError(`${root} is not a file or folder`);
    for (const path of [root, ...pathsBelow(root)]) {
      const member = relative(base !== null && isWithin(resolve(base), path) ? base : '/', path) || '.';
      if (isFile(path) || isDirectory(path)) entries.set(isFile(path) ? member : `${member}/`, path);
    }
  }
  return entries;
}

export const functions: FunctionTable = {
  list: defineFunction({
    summary: 'List the members of a tar or zip archive.',
    params: {
      name,
      archive_format: p.oneOf("By default, what the archive's name suggests", ARCHIVE_FORMATS).optional(),
      options: p.ignored('The kind of compression is read from the archive.'),
      strip_components: p.int('How many parts to take off the front of each name').optional(),
      clean,
      verbose: p.bool('List them by kind, and those at the top level apart').default(false),
      ...fetchParams,
    },
    examples: ["salt '*' archive.list salt://app.tar.gz verbose=True"],
    run(a, ctx) {
      const format = a.archive_format ?? guessFormat(a.name);
      if (!format) throw new CommandError("Unable to guess archive format, please pass an 'archive_format' argument.");
      return withArchive(ctx, a, format, async (archive) => {
        const members = await listMembers(archive, ctx.signal);
        const all = format === 'zip' ? withFolders(members) : members;
        const contents = contentsOf(
          all.map((member) => ({ ...member, name: stripped(member.name, a.strip_components ?? 0) })),
        );
        return a.verbose ? dict({ ...contents }) : sortedOnce([...contents.dirs, ...contents.files, ...contents.links]);
      });
    },
  }),
  is_encrypted: defineFunction({
    summary: 'Tell whether a zip archive needs a password.',
    params: { name, clean, ...fetchParams },
    run: (a, ctx) => withArchive(ctx, a, 'zip', isEncrypted),
  }),
  unzip: defineFunction({
    summary: 'Extract a zip archive.',
    params: {
      zip_file,
      dest,
      excludes,
      options: p.ignored('Use archive.cmd_unzip to pass options.'),
      template,
      runas: p.unsupported('Use archive.cmd_unzip to extract as another user.'),
      trim_output: trimParam,
      password,
      extract_perms: p.bool('Use the modes in the archive').default(true),
    },
    async run(a, ctx) {
      const [path, folder] = [await rendered(ctx, a.zip_file, a), resolve(await rendered(ctx, a.dest, a))];
      const archive: Archive = { path, format: 'zip', shown: path, password: a.password };
      const members = await listMembers(archive, ctx.signal);
      const select = (member: Member): boolean => !a.excludes.includes(member.name);
      const options = { ...PLAIN_EXTRACTION, select, keepModes: a.extract_perms };
      makeFolders(folder);
      await extractArchive({ archive, members, folder, options, signal: ctx.signal });
      const names = members.filter(select).map((member) => member.name);
      return trimmed(names, a.trim_output);
    },
  }),
  zip: defineFunction({
    summary: 'Make a zip archive.',
    params: {
      zip_file,
      sources,
      template,
      cwd: fileParam.absolutePath('The folder that names in the archive are relative to').optional(),
      runas: p.unsupported('Use archive.cmd_zip to run as another user.'),
      zip64: p.ignored('Use archive.cmd_zip for an archive over 2 GiB.', false),
    },
    async run(a, ctx) {
      const entries = zipEntries(await expanded(ctx, a.sources, a), a.cwd);
      const { writeZip } = await import('./formats/write-zip.js');
      await writeZip(await rendered(ctx, a.zip_file, a), entries);
      return [...entries.keys()];
    },
  }),
  tar: defineFunction({
    summary: 'Run tar.',
    params: {
      options: p.str('Its options, ending with f'),
      tarfile: p.str('The archive'),
      sources: sources.default(null),
      dest: fileParam.text('The folder to extract into'),
      cwd,
      template,
      runas,
    },
    examples: ["salt '*' archive.tar czf /tmp/logs.tgz '/var/log/*.log'"],
    async run(a, ctx) {
      const words = ['tar', ...splitWords(a.options), a.tarfile, ...(a.dest === null ? [] : ['-C', a.dest])];
      return runArchiver(ctx, words, await expanded(ctx, a.sources, a), a);
    },
  }),
  gzip: compressor('gzip', 'Compress a file with gzip.', 'sourcefile'),
  gunzip: compressor('gunzip', 'Decompress a file with gunzip.', 'gzipfile'),
  cmd_zip: defineFunction({
    summary: 'Make a zip archive with the zip program.',
    params: { zip_file, sources, template, cwd, runas },
    run: async (a, ctx) => runArchiver(ctx, ['zip', '-r', a.zip_file], await expanded(ctx, a.sources, a), a),
  }),
  cmd_unzip: defineFunction({
    summary: 'Extract a zip archive with the unzip program. Other users can see a password on its command line.',
    params: {
      zip_file,
      dest,
      excludes,
      options: p.str('More options').optional(),
      template,
      runas,
      trim_output: trimParam,
      password,
    },
    async run(a, ctx) {
      const options = [...(a.password ? ['-P', a.password] : []), ...splitWords(a.options ?? '')];
      const words = ['unzip', ...options, a.zip_file, '-d', a.dest, ...(a.excludes.length > 0 ? ['-x'] : [])];
      const { value, retcode } = await runArchiver(ctx, words, a.excludes, a);
      const lines = (sequenceOf(value) ?? []).map(str);
      if (retcode !== 0) throw new CommandError(lines.join('\n'));
      return trimmed(lines, a.trim_output);
    },
  }),
};
