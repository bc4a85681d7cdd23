import { randomBytes } from 'node:crypto';
import { rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { replaceAtomic } from '../../../core/atomic-write.js';
import { CommandError, isExplained, messageOf } from '../../../core/errors.js';
import { bind } from '../../../plugin/bind.js';
import type { Context } from '../../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../../plugin/function.js';
import { type Args, p } from '../../../plugin/params.js';
import { failed, impossible, type Plan, type Report } from '../../../plugin/state.js';
import { fileParam, showMode } from '../../../system/files/arguments.js';
import type { Checksum } from '../../../system/files/checksums.js';
import { type Content, hashOf } from '../../../system/files/content.js';
import { isFile, permissionBits } from '../../../system/files/inspect.js';
import { groupName, Permissions, userName } from '../../../system/files/permissions.js';
import { fill } from '../../../system/files/replace-file.js';
import { signatureParams } from '../../../system/files/signatures.js';
import { Source } from '../../../system/files/sources.js';
import { renderSource, templateVariableParams, variablesOf } from '../../../system/files/templates.js';
import { encodeText } from '../../../value/encodings.js';
import { str } from '../../../value/repr.js';
import { Dict, dict, Tuple, truthy, type Value } from '../../../value/value.js';
import { encodingParams } from '../operations/inline-contents.js';
import { managedParams, planManaged } from '../states/managed.js';
import { ownerParams, verificationParams, verify_ssl } from '../states/shared-params.js';
import { inspectDestination, planWrite, writeParams } from '../states/write-plan.js';
import { sumOf } from './verify.js';

const name = fileParam.path('The file');
const ret = p.any("A state's result, to add to").default(null);
const saltenv = p.str('The environment of a salt:// source').default('base');
const { source_hash, source_hash_name, skip_verify, use_etag } = verificationParams;
const USE_THE_STATE = 'Use the state file.managed.';
const accessParams = { ...ownerParams, mode: fileParam.mode('The mode'), attrs: p.unsupported(USE_THE_STATE) };
const selinux = p.unsupported(USE_THE_STATE);
const labelParams = { seuser: selinux, serole: selinux, setype: selinux, serange: selinux };

const unsupportedSignatures = Object.fromEntries(
  Object.entries(signatureParams).map(([key, { fallback }]) => [key, p.unsupported(USE_THE_STATE, fallback)]),
);

const getParams = {
  name,
  template: fileParam.text('The engine that renders the source'),
  source: p.any('A salt://, HTTP(S) or local file').default(null),
  source_hash,
  source_hash_name,
  ...accessParams,
  saltenv,
  ...templateVariableParams,
  skip_verify,
  verify_ssl,
  use_etag,
  ...unsupportedSignatures,
  kwargs: p.extra('Further variables for the template'),
};

const { makedirs, dir_mode, backup, show_changes, follow_symlinks, ...laterWriteParams } = writeParams;

const manageParams = {
  name,
  sfn: fileParam.text('A local copy of the content, as file.get_managed gives'),
  ret,
  source: getParams.source,
  source_sum: p.any('The hash_type and hsum that the source must have').default(null),
  ...accessParams,
  saltenv,
  backup,
  makedirs,
  template: fileParam.text('Plays no part: file.get_managed renders'),
  show_changes,
  contents: p.any('The content itself').default(null),
  dir_mode,
  follow_symlinks,
  skip_verify,
  keep_mode: p.unsupported('Give the mode.', false),
  ...encodingParams,
  ...labelParams,
  verify_ssl,
  use_etag,
  ...unsupportedSignatures,
  ...laterWriteParams,
};

const checkParams = {
  name,
  source: getParams.source,
  source_hash,
  source_hash_name,
  ...accessParams,
  template: getParams.template,
  ...templateVariableParams,
  saltenv,
  contents: manageParams.contents,
  skip_verify,
  kwargs: p.extra('Further arguments of file.managed, and variables for the template'),
};

/** The pieces of `file.managed` that a tree's own states call. */
export const manageFunctions: FunctionTable = {
  get_managed: defineFunction({
    summary:
      'Prepare a source for file.manage_file. Gives a rendered copy, a checksum and an error, each perhaps empty.',
    params: getParams,
    async run(a, ctx) {
      try {
        return new Tuple([...(await prepare(a, ctx)), '']);
      } catch (error) {
        if (!isExplained(error)) throw error;
        return new Tuple(['', new Dict(), messageOf(error)]);
      }
    },
  }),
  manage_file: defineFunction({
    summary: "Give a file its content, owner and mode, and report that as a state's result.",
    params: manageParams,
    async run(a, ctx) {
      try {
        const plan = await planManaging(a, ctx);
        return reported(a.name, a.ret, ctx.opts.get('test') ? plan.predicted : await plan.apply());
      } finally {
        if (a.sfn !== null && a.sfn === join(tmpdir(), basename(a.sfn)) && a.sfn.startsWith(renderedPrefix()))
          rmSync(a.sfn, { force: true });
      }
    },
  }),
  check_managed: defineFunction({
    summary: 'Say what file.managed would change, as a result and a comment.',
    params: checkParams,
    async run(a, ctx) {
      const { result, comment, changes } = await predictManaged(a, ctx);
      if (result !== null) return new Tuple([result, result ? `The file ${a.name} is in the correct state` : comment]);
      const lines = Array.from(changes, ([what, value]) => `${str(what)}: ${str(value)}\n`);
      return new Tuple([null, `The following values are set to be changed:\n${lines.join('')}`]);
    },
  }),
  check_managed_changes: defineFunction({
    summary: 'Give the changes that file.managed would make, or False and the reason why it cannot.',
    params: checkParams,
    async run(a, ctx) {
      const { result, comment, changes } = await predictManaged(a, ctx);
      return result === false ? new Tuple([false, comment]) : changes;
    },
  }),
  check_perms: defineFunction({
    summary: "Set a file's owner and mode. Gives a state's result, and what they were before.",
    params: { name, ret, ...accessParams, follow_symlinks: follow_symlinks.default(false), ...labelParams },
    async run(a, ctx) {
      const { path, stats } = inspectDestination(a.name, a.follow_symlinks);
      if (!stats) throw new CommandError(`Path not found: ${a.name}`);
      const [luser, lgroup] = [await userName(stats.uid), await groupName(stats.gid)];
      const permissions = await Permissions.of(a.user, a.group, a.mode);
      const isDryRun = ctx.opts.get('test');
      const changes = isDryRun ? permissions.drift(stats) : permissions.enforce(path);
      const earlier = a.ret instanceof Dict ? a.ret : new Dict();
      const result = isDryRun && changes.size > 0 ? null : earlier.get('result') !== false;
      const report = { result, changes, comment: str(earlier.get('comment') ?? '') };
      const perms = dict({ luser, lgroup, lmode: showMode(permissionBits(stats)) });
      for (const [what, value] of changes) perms.set(`c${str(what)}`, value);
      return new Tuple([reported(a.name, a.ret, report), perms]);
    },
  }),
};

/** Unlike the state, these functions take `contents` exactly as given. */
async function predictManaged({ kwargs, saltenv, ...a }: Args<typeof checkParams>, ctx: Context): Promise<Report> {
  const warn = (text: string): void => ctx.log.warn(text);
  const site = { id: a.name, sls: '', saltenv, chunk: new Dict(), chunks: [], warn };
  const defaults = bind(managedParams, { args: [], kwargs: dict({ name: a.name }).update(kwargs) }, site);
  try {
    if (a.contents === null) return (await planManaged({ ...defaults, ...a, attrs: null }, ctx, site)).predicted;
    const content = a.contents instanceof Uint8Array ? a.contents : Buffer.from(str(a.contents));
    const wanted = { content, permissions: await Permissions.of(a.user, a.group, a.mode) };
    return planWrite(ctx, inspectDestination(a.name, defaults.follow_symlinks), wanted, defaults).predicted;
  } catch (error) {
    if (!isExplained(error)) throw error;
    return failed(messageOf(error));
  }
}

function renderedPrefix(): string {
  return join(tmpdir(), '__salt.tmp.');
}

async function prepare(a: Args<typeof getParams>, ctx: Context): Promise<[copy: string, sum: Dict]> {
  if (!truthy(a.source)) return ['', new Dict()];
  const source = await Source.choose(ctx, a.source, a.saltenv, a.source_hash, a.verify_ssl);
  const checksum = source.served ? undefined : await source.expectedChecksum(a, a.name);
  if (a.template === null) {
    const { checksum: served } = await source.describe();
    const local = source.localPath === undefined ? undefined : checksumOf({ path: source.localPath }, ctx);
    return ['', sumOf(checksum ?? served ?? local)];
  }
  source.refuseAsTemplateOf(a.name);
  const mode = a.mode === null ? null : showMode(a.mode);
  const variables = dict({ name: a.name, source: source.url, user: a.user, group: a.group, mode });
  variables.update(a.kwargs).update(variablesOf(a));
  const content = await renderSource(ctx, source, await source.read({ ...a, checksum }), a.template, variables);
  const copy = renderedPrefix() + randomBytes(8).toString('hex');
  await replaceAtomic(copy, (file) => fill(file, content), { mode: 0o600 });
  return [copy, sumOf(checksumOf(content, ctx))];
}

function checksumOf(content: Content, { opts }: Context): Checksum {
  return { type: opts.get('hash_type'), digest: hashOf(content, opts.get('hash_type')) };
}

async function planManaging(a: Args<typeof manageParams>, ctx: Context): Promise<Plan> {
  const target = inspectDestination(a.name, a.follow_symlinks);
  const permissions = await Permissions.of(a.user, a.group, a.mode);
  const wanted = { content: await contentOf(a, ctx), permissions, isFromSource: truthy(a.source) };
  if (!target.stats?.isDirectory()) return planWrite(ctx, target, wanted, a);
  return impossible(`Specified target ${a.name} is a directory`);
}

async function contentOf(a: Args<typeof manageParams>, ctx: Context): Promise<Content | null> {
  if (a.contents instanceof Uint8Array) return a.contents;
  if (a.contents !== null) return encodeText(str(a.contents), a.encoding, a.encoding_errors);
  if (!truthy(a.source)) return null;
  if (a.sfn !== null && isFile(a.sfn)) return { path: a.sfn };
  // With its copy gone, a template must not be installed unrendered.
  if (a.sfn !== null) throw new CommandError(`The copy ${a.sfn} does not exist. Call file.get_managed again.`);
  const source = await Source.choose(ctx, a.source, a.saltenv, null, a.verify_ssl);
  const [type, digest] = ['hash_type', 'hsum'].map((key) => a.source_sum instanceof Dict && a.source_sum.get(key));
  const checksum =
    digest && !a.skip_verify
      ? { type: str(type || ctx.opts.get('hash_type')), digest: str(digest).toLowerCase() }
      : await source.expectedChecksum(a);
  return source.content({ ...a, checksum, subject: a.name });
}

/** The caller's result so far, with this report laid over it. */
function reported(path: string, earlier: Value, { result, comment, changes }: Report): Dict {
  const entry = dict({ name: path }).update(earlier instanceof Dict ? earlier : []);
  const known = entry.get('changes');
  return entry.update(dict({ changes: new Dict(known instanceof Dict ? known : []).update(changes), comment, result }));
}
