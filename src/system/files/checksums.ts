import { readFileSync } from 'node:fs';
import { CommandError } from '../../core/errors.js';
import { redactUrl } from '../../core/redact.js';
import { decodeSource } from '../../core/text.js';
import type { Context } from '../../plugin/context.js';
import { cacheSource } from '../../tree/fileserver/fetch.js';
import { isFile } from './inspect.js';
import { lastPartOf } from './paths.js';
import { type Retrieval, type SignatureArgs, verifySignature } from './signatures.js';

export interface Checksum {
  readonly type: string;
  /** The digest is in lower case. */
  readonly digest: string;
}

const TYPE_BY_LENGTH: ReadonlyMap<number, string> = new Map([
  [32, 'md5'],
  [40, 'sha1'],
  [56, 'sha224'],
  [64, 'sha256'],
  [96, 'sha384'],
  [128, 'sha512'],
]);

/** The names that a file may be listed under in a file of checksums, from the most telling. */
interface ListedAs {
  readonly hashName?: string | null;
  readonly fileName?: string;
  readonly source?: string;
}

export function isChecksumList(sourceHash: string): boolean {
  return /^(\/|[a-z]+:\/\/)/i.test(sourceHash);
}

/** Reads a `source_hash`: a digest, `type=digest`, or the path or URL of a file of checksums. */
export async function resolveChecksum(
  ctx: Context,
  sourceHash: string,
  names: ListedAs,
  { saltenv, verifySsl, signed }: Retrieval & { readonly signed?: SignatureArgs },
): Promise<Checksum> {
  if (!isChecksumList(sourceHash)) return parseChecksum(sourceHash);
  const path = await cacheSource(ctx, sourceHash, saltenv, { verifySsl });
  if (path === undefined || !isFile(path))
    throw new CommandError(`Source hash file ${redactUrl(sourceHash)} not found`);
  const signature = signed?.source_hash_sig;
  const covered = signature
    ? await verifySignature(ctx, { path, url: sourceHash, signature, saltenv, verifySsl }, signed)
    : undefined;
  const listed = findChecksum(decodeSource(covered ?? readFileSync(path), redactUrl(sourceHash)), names);
  if (!listed) throw new CommandError(`Source hash file ${redactUrl(sourceHash)} holds no checksum`);
  return listed;
}

export function parseChecksum(text: string): Checksum {
  const [, named, digest = ''] = /^(?:(\w+)\s*=\s*)?([\da-f]+)$/.exec(text.trim().toLowerCase()) ?? [];
  const type = TYPE_BY_LENGTH.get(digest.length);
  const types = [...TYPE_BY_LENGTH.values()];
  const remedy = `Either remove the hash type and simply use '${digest}' as the source_hash, or change the hash type to`;
  if (named !== undefined && !types.includes(named)) {
    const supported = types.reverse().join(', ');
    throw new CommandError(
      `Invalid hash type '${named}'. Supported hash types are: ${supported}. ${remedy} a supported type.`,
    );
  }
  if (type === undefined) {
    const lengths = Array.from(TYPE_BY_LENGTH, ([length, name]) => `${name} (${length})`).join(', ');
    throw new CommandError(
      `Source hash ${redactUrl(text)} format is invalid. Give a hash, <hash_type>=<hash>, or the path or URL of a file of hashes. The hash types and their lengths are: ${lengths}.`,
    );
  }
  if (named !== undefined && named !== type) {
    throw new CommandError(`Invalid length (${digest.length}) for hash type '${named}'. ${remedy} '${type}'`);
  }
  return { type, digest };
}

/** Finds the checksum on the line that names the file, in the GNU, BSD or name-first layout, or else the first one. */
export function findChecksum(listing: string, names: ListedAs, onlyType?: string): Checksum | undefined {
  const entries = listing.split('\n').flatMap((line) => {
    const digests = line.match(/(?<![a-z\d])[a-f\d]{32,128}(?![a-z\d])/gi) ?? [];
    const digest = digests[0]?.toLowerCase() ?? '';
    const type = TYPE_BY_LENGTH.get(digest.length);
    return type && (onlyType ?? type) === type ? [{ line: line.trim(), checksum: { type, digest } }] : [];
  });
  const candidates = [names.hashName, names.fileName, names.source?.replace(/[?#].*/s, '')];
  for (const [rank, name] of candidates.entries()) {
    const entry = name ? entries.find(({ line }) => lineNames(line, name, rank === 0)) : undefined;
    if (entry) return entry.checksum;
  }
  return entries[0]?.checksum;
}

function lineNames(line: string, name: string, exactly: boolean): boolean {
  const tail = exactly ? name : lastPartOf(name);
  const separator = exactly ? /[\s*]/ : /[\s*/\\]/;
  return (
    (line.endsWith(tail) && separator.test(line.at(-tail.length - 1) ?? '')) ||
    [name, tail].some((start) => line.startsWith(start) && /\s/.test(line[start.length] ?? '')) ||
    line.includes(` (${tail}) = `)
  );
}
