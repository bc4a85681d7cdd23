import { rmSync } from 'node:fs';
import { isWithin } from '../../core/confine.js';
import { CommandError } from '../../core/errors.js';
import { isNoRoom } from '../../core/full-disk.js';
import { redactUrl } from '../../core/redact.js';
import type { Context } from '../../plugin/context.js';
import { cacheSource, downloadPath, isHttpUrl, isReachable } from '../../tree/fileserver/fetch.js';
import { parseSaltUrl, type SaltLocation } from '../../tree/fileserver/url.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import { expandHome } from './arguments.js';
import { type Checksum, isChecksumList, resolveChecksum } from './checksums.js';
import { type Content, hashOf } from './content.js';
import { isFile, permissionBits, statOf } from './inspect.js';
import { checkSignatureArguments, requireWhollySigned, type SignatureArgs, verifySignature } from './signatures.js';

export class MissingSourceError extends CommandError {
  override name = 'MissingSourceError';
}

export class ChecksumError extends CommandError {
  override name = 'ChecksumError';

  constructor(
    subject: string,
    readonly expected: Checksum,
    readonly actual: string,
  ) {
    super(
      `Specified ${expected.type} checksum for ${subject} (${expected.digest}) does not match actual checksum (${actual})`,
    );
  }
}

/** The arguments by which a state says how far to trust a source. */
interface Verification {
  readonly source_hash_name?: string | null;
  /** Whether an earlier download is trusted when there is no checksum. */
  readonly skip_verify?: boolean;
  readonly use_etag?: boolean;
  readonly verify_ssl?: boolean;
}

interface FetchPolicy extends Verification {
  /** What the content must hash to. */
  readonly checksum?: Checksum;
  /** What a failed check is said to be about, if not the source. */
  readonly subject?: string;
}

/** Where a file's content comes from: `salt://`, HTTP(S) or this machine. */
export class Source {
  readonly served: SaltLocation | undefined;
  readonly localPath: string | undefined;
  #cachedAt: string | undefined;
  #signed: SignatureArgs | undefined;

  constructor(
    private readonly ctx: Context,
    readonly url: string,
    readonly saltenv: string,
    /** The `source_hash` is kept as the state wrote it. */
    readonly hash: string | null = null,
  ) {
    this.served = parseSaltUrl(url, saltenv);
    const path = url.replace(/^file:\/\//i, '');
    this.localPath = /^[a-z][a-z\d+.-]*:\/\//i.test(path) ? undefined : expandHome(path);
  }

  /** One source, or the first of a list that exists. An item of a list may be a mapping of a URL to its hash. */
  static async choose(
    ctx: Context,
    given: Value,
    saltenv: string,
    hash: string | null,
    verifySsl = true,
  ): Promise<Source> {
    const choices = sequenceOf(given);
    if (!choices) return new Source(ctx, str(given), saltenv, hash);
    for (const choice of choices) {
      const [[url = null, ownHash = null] = []] = choice instanceof Dict ? choice : [[choice]];
      const source = new Source(ctx, str(url), saltenv, truthy(ownHash) ? str(ownHash) : hash);
      if (await source.#exists(verifySsl)) return source;
    }
    throw new CommandError('none of the specified sources were found');
  }

  get isRemote(): boolean {
    return !this.served && this.localPath === undefined;
  }

  /** The URL without any secret in it. */
  get shown(): string {
    return this.isRemote ? redactUrl(this.url) : this.url;
  }

  async #exists(verifySsl: boolean): Promise<boolean> {
    if (this.served) return (await this.ctx.files.stat(this.served.saltenv, this.served.path)) !== undefined;
    if (this.localPath !== undefined) return this.localPath.startsWith('/') && isFile(this.localPath);
    return isHttpUrl(this.url) && isReachable(this.ctx, this.url, verifySsl);
  }

  /** Refuses a template that is the file to be written, as the result would replace it. */
  refuseAsTemplateOf(path: string): void {
    const [own, other] = this.localPath === undefined ? [] : [statOf(this.localPath), statOf(path)];
    if (own && own.dev === other?.dev && own.ino === other.ino) {
      throw new CommandError('Source file cannot be the same as destination');
    }
  }

  /** Makes `expectedChecksum` and `fetch` verify the signatures that a state names. */
  requireSignatures(a: SignatureArgs, usesHash: boolean): void {
    checkSignatureArguments(a, { source: true, checksumList: usesHash && isChecksumList(this.hash ?? '') });
    this.#signed = a;
  }

  /** What its `source_hash` stands for. A download must have one, unless the state says how to do without. */
  async expectedChecksum(a: Verification, fileName?: string): Promise<Checksum | undefined> {
    if (a.skip_verify) return undefined;
    if (this.hash !== null) {
      const names = { hashName: a.source_hash_name, fileName, source: this.url };
      const retrieval = { saltenv: this.saltenv, verifySsl: a.verify_ssl, signed: this.#signed };
      return resolveChecksum(this.ctx, this.hash, names, retrieval);
    }
    if (!this.isRemote || a.use_etag) return undefined;
    throw new MissingSourceError(
      `Unable to verify upstream hash of source file ${this.shown}, please set source_hash or set skip_verify to True`,
    );
  }

  /** What can be known of it without fetching it. */
  async describe(): Promise<{ readonly checksum?: Checksum; readonly mode?: number }> {
    if (this.served) {
      const { hashType, hash, mode } = this.#found(await this.ctx.files.stat(this.served.saltenv, this.served.path));
      return { checksum: { type: hashType, digest: hash }, mode: mode & 0o7777 };
    }
    return this.localPath === undefined ? {} : { mode: permissionBits(this.#found(statOf(this.localPath))) };
  }

  /** The path of a copy on this machine, for reading only. */
  async fetch(policy: FetchPolicy = {}): Promise<string> {
    const { checksum, subject, skip_verify = false, verify_ssl: verifySsl, use_etag: useEtag } = policy;
    let verified = false;
    const isCurrent = async (cached: string): Promise<boolean> => {
      verified = checksum !== undefined && hashOf({ path: cached }, checksum.type) === checksum.digest;
      return checksum ? verified : skip_verify && !useEtag;
    };
    const path = this.#found(
      await cacheSource(this.ctx, this.localPath ?? this.url, this.saltenv, { verifySsl, useEtag, isCurrent }),
    );
    this.#cachedAt = path;
    const actual = checksum && !verified ? hashOf({ path }, checksum.type) : undefined;
    const signed = this.#signed;
    try {
      if (checksum && actual !== undefined && actual !== checksum.digest) {
        throw new ChecksumError(subject ?? this.shown, checksum, actual);
      }
      if (signed?.signature) {
        const file = { path, url: this.url, signature: signed.signature, saltenv: this.saltenv, verifySsl };
        const covered = await verifySignature(this.ctx, file, signed);
        if (covered) requireWhollySigned(path, covered);
      }
    } catch (error) {
      this.forget();
      throw error;
    }
    return path;
  }

  /** Fetches content that is about to be copied. A `salt://` file is held in memory if the cache has no room. */
  async content(policy: FetchPolicy): Promise<Content> {
    try {
      return { path: await this.fetch(policy) };
    } catch (error) {
      if (isNoRoom(error) && this.served) return this.read(policy);
      throw error;
    }
  }

  /** Fetches content that is about to be read whole. */
  async read(policy: FetchPolicy = {}): Promise<Content> {
    if (!this.served || policy.checksum || this.#signed?.signature) return { path: await this.fetch(policy) };
    return this.#found(await this.ctx.files.read(this.served.saltenv, this.served.path));
  }

  /** Removes the minion's own copy, and never the original. */
  forget(): void {
    const { opts, master } = this.ctx;
    if (this.isRemote) rmSync(downloadPath(opts, this.url), { force: true });
    else if (this.served && master && this.#cachedAt && isWithin(opts.get('cachedir'), this.#cachedAt)) {
      rmSync(this.#cachedAt, { force: true });
    }
  }

  #found<T>(value: T | undefined): T {
    if (value !== undefined) return value;
    throw new MissingSourceError(
      this.served
        ? `Source file ${this.url} not found in saltenv '${this.served.saltenv}'`
        : `Local file source ${this.localPath} does not exist`,
    );
  }
}
