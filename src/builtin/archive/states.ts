import { mkdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { Opts } from '../../config/opts.js';
import { writeAtomic } from '../../core/atomic-write.js';
import { isWithin } from '../../core/confine.js';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import {
  defineState,
  impossible,
  type Plan,
  pending,
  type Report,
  type StateSite,
  type StateTable,
  settled,
} from '../../plugin/state.js';
import type { Checksum } from '../../system/files/checksums.js';
import { hashOf } from '../../system/files/content.js';
import { isDirectory, isFile, statOf } from '../../system/files/inspect.js';
import { followLinks, withoutTrailingSlashes } from '../../system/files/paths.js';
import { Permissions } from '../../system/files/permissions.js';
import { ChecksumError, Source } from '../../system/files/sources.js';
import { downloadPath } from '../../tree/fileserver/fetch.js';
import { Dict } from '../../value/value.js';
import { ARCHIVE_FORMATS, type ArchiveFormat, guessFormat } from './formats/member.js';
import { parseOptions } from './formats/options.js';
import { isEncrypted, listMembers } from './formats/read.js';
import { type ExtractedArgs, extractedParams } from './params.js';
import { planUnpacking } from './unpack-plan.js';

const HISTORY_FORMAT = 'v1';

/** Remembers which archive a state last extracted into a folder. */
class ExtractionHistory {
  readonly #path: string;

  constructor(opts: Opts, stateId: string, folder: string) {
    this.#path = join(opts.get('cachedir'), 'archive_hash', hashOf(Buffer.from(`${stateId}\0${resolve(folder)}`)));
  }

  last(): Checksum | undefined {
    const [format, type, digest] = isFile(this.#path) ? readFileSync(this.#path, 'utf8').trim().split(' ') : [];
    return format === HISTORY_FORMAT && type && digest ? { type, digest } : undefined;
  }

  async record({ type, digest }: Checksum): Promise<void> {
    if (this.last()?.digest === digest) return;
    mkdirSync(dirname(this.#path), { recursive: true, mode: 0o700 });
    await writeAtomic(this.#path, `${HISTORY_FORMAT} ${type} ${digest}\n`, { mode: 0o600 });
  }
}

export const states: StateTable = {
  extracted: defineState({
    summary: 'Extract a tar or zip archive into a folder, unless every file of it is there.',
    params: extractedParams,
    toleratesUnknown: true,
    async plan(a, ctx, site) {
      checkArguments(a, site);
      if (a.if_missing !== null && statOf(a.if_missing)) return settled(`Path ${a.if_missing} exists`);
      const source = await Source.choose(ctx, a.source, site.saltenv, a.source_hash);
      source.requireSignatures(a, !a.skip_verify);
      const inspect = (): Promise<Plan> => planExtraction(a, ctx, site, source);
      if (source.localPath !== undefined) {
        return isFile(source.localPath) ? inspect() : impossible(`Source file '${source.localPath}' does not exist`);
      }
      // A dry run looks into the archive only if that takes no download.
      const needsNoDownload =
        !source.isRemote || a.skip_files_list_verify || isFile(downloadPath(ctx.opts, source.url));
      if (isDirectory(a.name) && needsNoDownload) return inspect();
      const comment = `Archive ${source.shown} would be cached (if necessary) and checked to discover if extraction is needed`;
      return pending(comment, new Dict(), async () => (await inspect()).apply());
    },
  }),
};

function checkArguments(a: ExtractedArgs, site: StateSite): void {
  const refuse = (isWrong: boolean, message: string): void => {
    if (isWrong) throw new CommandError(message);
  };
  const name = withoutTrailingSlashes(a.name);
  const owned = a.enforce_ownership_on;
  refuse(!a.name.startsWith('/'), `${a.name} is not an absolute path`);
  refuse(isFile(name), `${name} exists and is not a directory`);
  refuse(
    a.skip_files_list_verify && a.skip_verify,
    'Only one of "skip_files_list_verify" and "skip_verify" can be set to True',
  );
  refuse(a.clean && a.clean_parent, "Only one of 'clean' and 'clean_parent' can be set to True");
  refuse(
    owned !== null && !isWithin(resolve(a.name), resolve(owned)),
    `Value for 'enforce_ownership_on' must be within ${name}/`,
  );
  if (a.source_hash_update && a.source_hash === null) {
    site.warn("The 'source_hash_update' argument is ignored when 'source_hash' is not also specified.");
  }
}

function formatOf(a: ExtractedArgs, source: Source): ArchiveFormat {
  const named = a.archive_format?.toLowerCase();
  const format = named === undefined ? guessFormat(source.url) : ARCHIVE_FORMATS.find((known) => known === named);
  if (format === 'tar' && a.password)
    throw new CommandError("The 'password' argument is only supported for zip archives");
  if (format) return format;
  const fault =
    named === undefined
      ? "Could not guess archive_format from the value of the 'source' argument"
      : `Invalid archive_format '${named}'`;
  throw new CommandError(
    `${fault}. Please set this archive_format to one of the following: ${ARCHIVE_FORMATS.join(', ')}`,
  );
}

async function planExtraction(a: ExtractedArgs, ctx: Context, site: StateSite, source: Source): Promise<Plan> {
  const format = formatOf(a, source);
  const options = { ...parseOptions(a.options ?? '', format), keepModes: format === 'tar' || a.extract_perms };
  const checksum = await source.expectedChecksum(a);
  const history = new ExtractionHistory(ctx.opts, site.id, a.name);
  const last = history.last();
  if (a.skip_files_list_verify && checksum && checksum.digest === last?.digest) {
    return settled(
      `Archive ${source.shown} existing source sum is the same as the expected one and skip_files_list_verify argument was set to True. Extraction is not needed`,
    );
  }
  const shown = source.localPath === undefined ? source.shown : followLinks(source.localPath);
  const path = await source.fetch({ ...a, checksum }).catch((error: unknown) => {
    if (!(error instanceof ChecksumError) || source.localPath === undefined) throw error;
    throw new CommandError(`${shown} does not match the desired source_hash ${error.expected.digest}`);
  });
  if (format === 'zip' && !a.password && (await isEncrypted({ path, format, shown }))) {
    return impossible(
      `Archive ${shown} is password-protected, but no password was specified. Please set the 'password' argument.`,
    );
  }
  if (a.clean_parent && isWithin(followLinks(a.name), followLinks(path))) {
    return impossible(`'clean_parent' would remove the archive itself, ${shown}`);
  }
  const archive = { path, format, shown, password: a.password };
  const followsHash = checksum !== undefined && (a.source_hash_update || a.skip_files_list_verify);
  const plan = planUnpacking(a, {
    archive,
    members: await listMembers(archive, ctx.signal),
    options,
    folder: `${withoutTrailingSlashes(a.name)}/`,
    ownership: await Permissions.of(a.user, a.group),
    isUpdate: followsHash && a.source_hash_update && last !== undefined && hashOf(archive, last.type) !== last.digest,
    signal: ctx.signal,
  });
  return {
    predicted: plan.predicted,
    async apply(): Promise<Report> {
      const report = await plan.apply();
      if (followsHash && report.result) await history.record(checksum);
      if (!(a.keep_source ?? a.keep)) source.forget();
      return report;
    },
  };
}
