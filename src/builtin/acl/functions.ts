import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { flag, runTool } from '../../system/command/tool.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { aclParams, type FileAcl, octalOf, parseType, readAcls } from './entries.js';

const { acl_type, acl_name, perms } = aclParams;
const files = { args: p.rest('The files'), recursive: p.bool('Include all that is below a folder').default(false) };
const raise_err = p.bool('Fail if `setfacl` does, which is always so here').default(false);

interface Files {
  readonly args: readonly Value[];
  readonly recursive: boolean;
}

function pathsOf({ args }: Files): string[] {
  if (args.length === 0) throw new ArgumentError('You need to specify at least one file or directory to work with!');
  // The programs take a lone hyphen for a list of names on standard input.
  return args.map((path) => (path === '-' ? './-' : str(path)));
}

async function setfacl(ctx: Context, options: readonly string[], a: Files): Promise<true> {
  await runTool(ctx, ['setfacl', ...flag('--recursive', a.recursive), ...options, '--', ...pathsOf(a)]);
  return true;
}

function entryFor(a: { readonly acl_type: string; readonly acl_name: string }): string {
  const { isDefault, kind } = parseType(a.acl_type);
  return `${isDefault ? 'default:' : ''}${kind}:${a.acl_name.replace(/[\\ \t]/g, (mark) => `\\${mark.charCodeAt(0).toString(8).padStart(3, '0')}`)}`;
}

function describe({ header, entries }: FileAcl): Dict {
  const described = dict({ comment: dict(header), user: [], group: [] });
  for (const [at, name] of ['suid', 'sgid', 'sticky'].entries())
    if (/\w/.test(header.flags?.[at] ?? '')) described.set(name, true);
  for (const entry of entries) {
    const section = entry.isDefault ? mappingOf(described.get('defaults')) : described;
    if (entry.isDefault) described.set('defaults', section);
    const [read, write, execute] = Array.from(entry.perms, (letter) => letter !== '-');
    const rights = dict({ permissions: dict({ read, write, execute }), octal: octalOf(entry.perms) });
    const name = entry.name || (header[entry.kind === 'user' ? 'owner' : entry.kind] ?? '');
    section.set(entry.kind, [...(sequenceOf(section.get(entry.kind)) ?? []), dict().set(name, rights)]);
  }
  return described;
}

export const functions: FunctionTable = {
  version: defineFunction({
    summary: 'Give the version of `getfacl`.',
    params: {},
    run: async (_, ctx) => (await runTool(ctx, ['getfacl', '--version'])).split(/\s+/)[1] ?? '',
  }),
  getfacl: defineFunction({
    summary: "Give files' access control lists.",
    params: files,
    examples: ["salt '*' acl.getfacl /srv/www recursive=True"],
    run: async (a, ctx) =>
      new Dict((await readAcls(ctx, pathsOf(a), a.recursive)).map((acl) => [acl.header.file ?? '', describe(acl)])),
  }),
  modfacl: defineFunction({
    summary: "Add or change an entry of files' access control lists.",
    params: { acl_type, acl_name, perms, ...files, raise_err },
    examples: ["salt '*' acl.modfacl user deploy rwx /srv/www"],
    run: (a, ctx) => setfacl(ctx, [`--modify=${entryFor(a)}:${a.perms || '-'}`], a),
  }),
  delfacl: defineFunction({
    summary: "Remove an entry from files' access control lists.",
    params: { acl_type, acl_name, ...files },
    run: (a, ctx) => setfacl(ctx, [`--remove=${entryFor(a)}`], a),
  }),
  wipefacls: defineFunction({
    summary: 'Remove all entries of files but those that their modes hold.',
    params: { ...files, raise_err },
    run: (a, ctx) => setfacl(ctx, ['--remove-all'], a),
  }),
};
