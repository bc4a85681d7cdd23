import { CommandError, isExplained, messageOf } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { type Args, p } from '../../../plugin/params.js';
import {
  defineState,
  impossible,
  type Plan,
  type Report,
  type StateSite,
  type StateSpec,
  settled,
} from '../../../plugin/state.js';
import { fileParam, showMode } from '../../../system/files/arguments.js';
import type { Checksum } from '../../../system/files/checksums.js';
import { hashOf } from '../../../system/files/content.js';
import { isFile } from '../../../system/files/inspect.js';
import { requireAbsolute } from '../../../system/files/paths.js';
import { Permissions } from '../../../system/files/permissions.js';
import { checkSignatureArguments, signatureParams } from '../../../system/files/signatures.js';
import { ChecksumError, MissingSourceError, Source } from '../../../system/files/sources.js';
import { renderSource, templateVariableParams, variablesOf } from '../../../system/files/templates.js';
import { renderText } from '../../../tree/render/templates.js';
import { encodeText } from '../../../value/encodings.js';
import { Dict, dict, truthy } from '../../../value/value.js';
import { accumulatorsFor } from '../operations/accumulators.js';
import { attributeLetters, withAttributes } from '../operations/attributes.js';
import { differOnlyInIgnored, ignoreParams } from '../operations/describe-change.js';
import { countInlineContents, encodingParams, inlineContents, inlineParams } from '../operations/inline-contents.js';
import { labelParam, withLabel } from '../operations/label.js';
import {
  olderOwnerParam,
  ownerParams,
  verificationParams,
  verify_ssl,
  warnOfMisspelt,
  warnOfUnused,
  windowsParams,
} from './shared-params.js';
import {
  type Destination,
  inspectDestination,
  planPermissions,
  planWrite,
  type WantedFile,
  writeParams,
} from './write-plan.js';

export const managedParams = {
  name: fileParam.path('The file'),
  source: p
    .any('A salt://, HTTP(S) or local file to copy, or a list of which the first that exists is used')
    .default(null),
  ...verificationParams,
  verify_ssl,
  keep_source: p.bool("Leave the source in the minion's cache").default(true),
  ...inlineParams,
  ...encodingParams,
  template: fileParam.text('The engine that renders the content: jinja'),
  ...templateVariableParams,
  ...ownerParams,
  mode: fileParam.modeOrKeep("The mode, or 'keep' for that of the source"),
  attrs: attributeLetters('The Linux attributes that it should have, and no others, as letters for chattr').optional(),
  replace: p.bool("Replace an existing file's content").default(true),
  create: p.bool('Create the file if it is missing').default(true),
  ...writeParams,
  ...ignoreParams,
  ...olderOwnerParam,
  show_diff: p.bool('An older name for show_changes').default(true),
  selinux: labelParam,
  ...signatureParams,
  ...windowsParams,
  kwargs: p.extra('Further variables for the template'),
};

type ManagedArgs = Args<typeof managedParams>;

export const managed: StateSpec = defineState({
  summary: "Keep a file's content, owner and mode as given.",
  params: managedParams,
  plan(a, ctx, site) {
    if (a.template === null) warnOfUnused(a.kwargs, managedParams, site);
    else {
      warnOfMisspelt(a.kwargs, managedParams, site);
      if (a.kwargs.has('file_mode')) site.warn("The 'file_mode' argument will be ignored. Use 'mode' instead.");
    }
    return planManaged(a, ctx, site);
  },
});

export async function planManaged(a: ManagedArgs, ctx: Context, site: StateSite): Promise<Plan> {
  const file = await planFile(a, ctx, site);
  const plan = a.selinux === null ? file : await withLabel(ctx, file, a.name, a.selinux);
  return a.attrs === null ? plan : withAttributes(plan, a.name, a.attrs);
}

async function planFile(given: ManagedArgs, ctx: Context, site: StateSite): Promise<Plan> {
  const a = { ...given, user: given.user ?? given.owner, show_changes: given.show_changes && given.show_diff };
  checkCombination(a);
  const inline = await renderInline(a, ctx, site);
  if (!a.create && !isFile(a.name)) return settled(`File ${a.name} is not present and is not set for creation`);
  requireAbsolute(a.name);
  const target = inspectDestination(a.name, a.follow_symlinks);
  if (target.stats?.isDirectory()) return impossible(`Specified target ${a.name} is a directory`);
  const permissions = await Permissions.of(a.user, a.group, a.mode === 'keep' ? null : a.mode);
  if (target.stats && !(a.replace && (inline || truthy(a.source)))) {
    return planPermissions(target, target.stats, permissions);
  }
  if (!truthy(a.source)) return planContent(a, ctx, target, { content: inline, permissions });
  try {
    return await planFromSource(a, ctx, site, target, permissions);
  } catch (error) {
    if (!isExplained(error) || error instanceof ChecksumError) throw error;
    const comment = `Unable to manage file: ${messageOf(error)}`;
    return impossible(comment, error instanceof MissingSourceError ? error.message : comment);
  }
}

function checkCombination(a: ManagedArgs): void {
  const inline = countInlineContents(a);
  const withInline = "cannot be used in combination with 'contents', 'contents_pillar', or 'contents_grains'";
  if (Array.isArray(a.source) && a.source.length === 0 && inline === 0) {
    throw new CommandError('Unable to manage file: none of the specified sources were found');
  }
  if (a.name === '') throw new CommandError('Destination file name is required');
  if (!truthy(a.source)) checkSignatureArguments(a, { source: false, checksumList: false });
  if (inline > 0 && truthy(a.source)) throw new CommandError(`'source' ${withInline}`);
  if (inline > 0 && a.mode === 'keep') throw new CommandError(`Mode preservation ${withInline}`);
  if (inline > 1) {
    throw new CommandError("Only one of 'contents', 'contents_pillar', and 'contents_grains' is permitted");
  }
}

async function renderInline(a: ManagedArgs, ctx: Context, site: StateSite): Promise<Uint8Array | null> {
  const source = inlineContents(a, ctx);
  if (source instanceof Uint8Array && a.template !== null) {
    throw new CommandError('The contents are binary data, and cannot be treated as a template.');
  }
  if (typeof source !== 'string') return source;
  if (a.template === null) return encodeText(source, a.encoding, a.encoding_errors);
  const request = { source, file: `the contents of ${a.name}`, saltenv: site.saltenv, pipe: a.template };
  const text = await renderText(ctx, { ...request, variables: templateVariables(a, ctx, null) });
  return encodeText(text, a.encoding, a.encoding_errors);
}

function templateVariables(a: ManagedArgs, ctx: Context, source: string | null): Dict {
  const mode = typeof a.mode === 'number' ? showMode(a.mode) : null;
  const variables = dict({ name: a.name, source, user: a.user, group: a.group, mode, attrs: a.attrs });
  variables.update(a.kwargs).update(variablesOf(a));
  const gathered = new Dict(Array.from(accumulatorsFor(ctx, a.name), ([name, { texts }]) => [name, [...texts.items]]));
  return gathered.size > 0 ? variables.set('accumulator', gathered) : variables;
}

async function planFromSource(
  a: ManagedArgs,
  ctx: Context,
  site: StateSite,
  target: Destination,
  asked: Permissions,
): Promise<Plan> {
  const source = await Source.choose(ctx, a.source, site.saltenv, a.source_hash, a.verify_ssl);
  if (a.template !== null && target.stats?.isFile()) source.refuseAsTemplateOf(target.path);
  source.requireSignatures(a, !source.served && !a.skip_verify);
  if (source.served && source.hash !== null) site.warn("The argument 'source_hash' has no effect on a salt:// source.");
  const checksum = source.served ? undefined : await source.expectedChecksum(a, a.name);
  // A template is read whatever its hash is, so asking for that would only cost a request.
  const known = a.template === null || a.mode === 'keep' ? await source.describe() : {};
  const permissions = a.mode === 'keep' ? asked.withMode(known.mode ?? null) : asked;
  const policy = { ...a, checksum, subject: a.name };
  const isInPlace = (sum: Checksum | undefined): boolean =>
    sum !== undefined && a.template === null && !!target.stats?.isFile() && hashOf(target, sum.type) === sum.digest;
  if (target.stats && source.isRemote && isInPlace(checksum)) return planPermissions(target, target.stats, permissions);
  if (isInPlace(known.checksum)) return planWrite(ctx, target, { content: null, permissions }, a);
  const content =
    a.template === null
      ? await source.content(policy)
      : await renderSource(ctx, source, await source.read(policy), a.template, templateVariables(a, ctx, source.url));
  const plan = planContent(a, ctx, target, { content, permissions, isFromSource: true });
  if (a.keep_source) return plan;
  const apply = async (): Promise<Report> => plan.apply();
  return { ...plan, apply: () => apply().finally(() => source.forget()) };
}

function planContent(a: ManagedArgs, ctx: Context, target: Destination, wanted: WantedFile): Plan {
  const plan = planWrite(ctx, target, wanted, a);
  const { changes } = plan.predicted;
  const onlyContent = changes.size === 1 && changes.has('diff') && target.stats?.isFile();
  if (!onlyContent || !wanted.content || !differOnlyInIgnored(target, wanted.content, a)) return plan;
  const skippingRequisites = (report: Report): Report => ({ extra: dict({ skip_req: true }), ...report });
  return { predicted: skippingRequisites(plan.predicted), apply: async () => skippingRequisites(await plan.apply()) };
}
