import { readFileSync, rmSync, statSync } from 'node:fs';
import type { Awaitable } from '../../../core/awaitable.js';
import type { Context } from '../../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../../plugin/function.js';
import { p } from '../../../plugin/params.js';
import { fileParam } from '../../../system/files/arguments.js';
import { backUpToCache, cachedBackups } from '../../../system/files/backups.js';
import { type Checksum, findChecksum, parseChecksum, resolveChecksum } from '../../../system/files/checksums.js';
import { hashOf, holds } from '../../../system/files/content.js';
import { isFile } from '../../../system/files/inspect.js';
import { followLinks } from '../../../system/files/paths.js';
import { accessOf, replaceFile } from '../../../system/files/replace-file.js';
import { Source } from '../../../system/files/sources.js';
import { templateVariableParams, variablesOf } from '../../../system/files/templates.js';
import { renderText } from '../../../tree/render/templates.js';
import { Dict, dict, Tuple, truthy } from '../../../value/value.js';
import { describeChange, HIDDEN_CHANGES, HIDDEN_TEMPLATE } from '../operations/describe-change.js';
import { verify_ssl } from '../states/shared-params.js';

const path = fileParam.path('The file');
const form = p.str('The kind of checksum').default('sha256');
const saltenv = p.str('The environment for salt:// URLs').default('base');
const listedAs = {
  file_name: p.str('The path that the file will have').default(''),
  source: p.str('The URL of the file').default(''),
};
const source_hash_name = fileParam.text('The name to look for in a list of checksums');

/** A checksum as Salt's functions give one. */
export function sumOf(checksum: Checksum | undefined): Dict {
  return dict({ hash_type: checksum?.type, hsum: checksum?.digest });
}

/** Declares a function that acts on one backup. `act` returns its comment. */
function onBackup(
  summary: string,
  act: (backup: string, file: string, ctx: Context) => Awaitable<string>,
): FunctionSpec {
  return defineFunction({
    summary,
    params: { path, backup_id: p.int('Its number in file.list_backups; 0 is the newest') },
    async run(a, ctx) {
      const backup = cachedBackups(ctx.opts, a.path)[a.backup_id];
      if (backup) return dict({ result: true, comment: await act(backup.location, a.path, ctx) });
      const comment = `backup_id '${a.backup_id}' does not exist for ${a.path}`;
      return new Outcome(dict({ result: false, comment }), 1);
    },
  });
}

const listBackups: FunctionSpec = defineFunction({
  summary: 'List the copies that states with `backup: minion` kept of a file, newest first.',
  params: { path, limit: p.int('How many to list').optional() },
  run: (a, ctx) =>
    new Dict(
      cachedBackups(ctx.opts, a.path)
        .slice(0, a.limit ?? undefined)
        .map(({ time, location }, at) => [
          at,
          dict({ 'Backup Time': time, Size: statSync(location).size, Location: location }),
        ]),
    ),
});

const deleteBackup = onBackup('Remove one of the kept copies of a file.', (backup) => {
  rmSync(backup);
  return `Successfully removed ${backup}`;
});

export const verifyFunctions: FunctionTable = {
  get_hash: defineFunction({
    summary: "Give a file's checksum.",
    params: { path, form, chunk_size: p.int('Makes no difference to the result').default(65536) },
    run: (a) => hashOf(a, a.form),
  }),
  get_sum: defineFunction({
    summary: "Give a file's checksum, or 'File not found'.",
    params: { path, form },
    run: (a) => (isFile(a.path) ? hashOf(a, a.form) : 'File not found'),
  }),
  check_hash: defineFunction({
    summary: 'Tell whether a file has a checksum.',
    params: { path, file_hash: p.str('A digest, type=digest or type:digest') },
    run(a) {
      const { type, digest } = parseChecksum(a.file_hash.replace(':', '='));
      return hashOf(a, type) === digest;
    },
  }),
  get_source_sum: defineFunction({
    summary: 'Give the checksum that a source_hash stands for.',
    params: {
      ...listedAs,
      source_hash: p.str('A digest, type=digest, or the path or URL of a list of checksums'),
      source_hash_name,
      saltenv,
      verify_ssl,
    },
    async run(a, ctx) {
      const names = { hashName: a.source_hash_name, fileName: a.file_name, source: a.source };
      return sumOf(await resolveChecksum(ctx, a.source_hash, names, { saltenv: a.saltenv, verifySsl: a.verify_ssl }));
    },
  }),
  extract_hash: defineFunction({
    summary: "Find a file's checksum in a list of them.",
    params: {
      hash_fn: fileParam.path('The list'),
      hash_type: fileParam.text('The kind of checksum; empty for any', 'sha256'),
      ...listedAs,
      source_hash_name,
    },
    run(a) {
      const names = { hashName: a.source_hash_name, fileName: a.file_name, source: a.source };
      const checksum = findChecksum(readFileSync(a.hash_fn, 'utf8'), names, a.hash_type ?? undefined);
      return checksum ? sumOf(checksum) : null;
    },
  }),
  source_list: defineFunction({
    summary: 'Give the first of a list of sources that exists, with its hash.',
    params: {
      source: p.any('The sources'),
      source_hash: p.str('The hash for one that has none of its own').optional(),
      saltenv,
    },
    async run(a, ctx) {
      const { url, hash } = await Source.choose(ctx, a.source, a.saltenv, a.source_hash);
      return new Tuple([url, hash]);
    },
  }),
  get_diff: defineFunction({
    summary: 'Give the unified diff of two files, each a path or a URL.',
    params: {
      file1: p.str('The old file'),
      file2: p.str('The new file'),
      saltenv,
      show_filenames: p.bool('Name the files in the diff').default(true),
      show_changes: p.bool('False only says whether they differ').default(true),
      template: p.bool('Hide the diff if the option obfuscate_templates is set').default(false),
      source_hash_file1: fileParam.text("The old file's checksum"),
      source_hash_file2: fileParam.text("The new file's checksum"),
    },
    examples: ["salt '*' file.get_diff /etc/motd salt://motd"],
    async run(a, ctx) {
      const fetch = (url: string, hash: string | null): Promise<string> =>
        new Source(ctx, url, a.saltenv).fetch({ checksum: hash === null ? undefined : parseChecksum(hash) });
      const [before, after] = [await fetch(a.file1, a.source_hash_file1), await fetch(a.file2, a.source_hash_file2)];
      if (holds(before, { path: after })) return '';
      if (a.template && truthy(ctx.opts.data.get('obfuscate_templates'))) return HIDDEN_TEMPLATE;
      if (!a.show_changes) return HIDDEN_CHANGES;
      return describeChange({ path: before }, { path: after }, a.show_filenames ? [before, after] : undefined);
    },
  }),
  apply_template_on_contents: defineFunction({
    summary: 'Render text as a template.',
    params: { contents: p.str('The text'), template: p.str('The engine: jinja'), ...templateVariableParams, saltenv },
    run: ({ contents: source, template: pipe, saltenv, ...a }, ctx) =>
      renderText(ctx, { source, file: 'contents', saltenv, pipe, variables: variablesOf(a) }),
  }),
  list_backups: listBackups,
  list_backup: listBackups,
  delete_backup: deleteBackup,
  remove_backup: deleteBackup,
  restore_backup: onBackup(
    'Put back one of the kept copies of a file, after keeping a copy of the present one.',
    async (backup, file, ctx) => {
      if (isFile(file)) await backUpToCache(ctx.opts, file);
      await replaceFile(followLinks(file), { path: backup }, isFile(file) ? {} : accessOf(statSync(backup)));
      return `Successfully restored ${backup} to ${file}`;
    },
  ),
};
