import { isUtf8 } from 'node:buffer';
import { constants } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { crc32, createInflateRaw } from 'node:zlib';
import { type Entry, getFileNameLowLevel, openPromise, type ZipFile } from 'yauzl';
import type { Archive, Member, Sink, Visitor } from './member.js';

const [STORED, DEFLATED] = [0, 8];
const LONGEST_LINK = 4096;
const CIPHER_HEADER_BYTES = 12;

async function withZip<T>(path: string, use: (zip: ZipFile) => Promise<T>): Promise<T> {
  const zip = await openPromise(path, { autoClose: false, decodeStrings: false });
  try {
    return await use(zip);
  } finally {
    zip.close();
  }
}

export function isEncryptedZip(path: string): Promise<boolean> {
  return withZip(path, async (zip) => {
    for await (const entry of zip.eachEntry()) if (entry.isEncrypted()) return true;
    return false;
  });
}

export function readZip({ path, password = null }: Archive, visit: Visitor, signal: AbortSignal): Promise<void> {
  return withZip(path, async (zip) => {
    for await (const entry of zip.eachEntry()) {
      signal.throwIfAborted();
      const member = memberOf(entry);
      if (member.kind !== 'symlink') {
        const sink = visit(member);
        if (sink) await readContent(zip, entry, password, sink);
      } else if (entry.isEncrypted() && password === null) visit(member);
      else {
        if (entry.uncompressedSize > LONGEST_LINK) throw new Error(`its link ${member.name} is too long`);
        const parts: Buffer[] = [];
        const end = (): void => void visit({ ...member, target: Buffer.concat(parts).toString() });
        await readContent(zip, entry, password, { write: (chunk) => parts.push(chunk), end });
      }
    }
  });
}

function nameOf({ fileNameRaw: raw, generalPurposeBitFlag, extraFields }: Entry): string {
  // Many programs write UTF-8 without saying so.
  const name = isUtf8(raw) ? raw.toString() : getFileNameLowLevel(generalPurposeBitFlag, raw, extraFields, false);
  return name.replaceAll('\\', '/');
}

function memberOf(entry: Entry): Member {
  const name = nameOf(entry);
  const unixMode = entry.externalFileAttributes >>> 16;
  const isLink = (unixMode & constants.S_IFMT) === constants.S_IFLNK;
  const kind = name.endsWith('/') ? 'folder' : isLink ? 'symlink' : 'file';
  return { name, kind, target: '', mode: unixMode === 0 ? undefined : unixMode & 0o7777 };
}

async function readContent(zip: ZipFile, entry: Entry, password: string | null, sink: Sink): Promise<void> {
  const { compressionMethod: method } = entry;
  if (method !== STORED && method !== DEFLATED) {
    throw new Error(`${nameOf(entry)} is compressed or encrypted by a method (${method}) that is not supported`);
  }
  if (entry.isEncrypted() && password === null) throw new Error('it is password-protected, but no password was given');
  const raw = await zip.openReadStreamPromise(entry, { decodeFileData: false });
  const plain: AsyncIterable<Buffer> = entry.isEncrypted() ? decrypted(raw, entry, password ?? '') : raw;
  let [size, checksum] = [0, 0];
  const consume = async (chunks: AsyncIterable<Buffer>): Promise<void> => {
    for await (const chunk of chunks) {
      size += chunk.length;
      if (size > entry.uncompressedSize) throw new Error(`${nameOf(entry)} is larger than the archive says`);
      checksum = crc32(chunk, checksum);
      sink.write(chunk);
    }
  };
  await (method === STORED ? consume(plain) : pipeline(plain, createInflateRaw(), consume));
  if (checksum !== entry.crc32) throw new Error(`${nameOf(entry)} is damaged: its checksum is wrong`);
  sink.end();
}

/** The traditional PKWARE cipher, from section 6.1 of the ZIP specification. It is the only one that Salt reads. */
async function* decrypted(chunks: AsyncIterable<Buffer>, entry: Entry, password: string): AsyncGenerator<Buffer> {
  const table = Int32Array.from({ length: 256 }, (_, byte) => ~crc32(Buffer.of(byte), 0xffffffff));
  const step = (crc: number, byte: number): number => (crc >>> 8) ^ (table[(crc ^ byte) & 0xff] ?? 0);
  let [first, second, third] = [0x12345678, 0x23456789, 0x34567890];
  const absorb = (byte: number): number => {
    first = step(first, byte);
    second = Math.imul(second + (first & 0xff), 134_775_813) + 1;
    third = step(third, second >>> 24);
    return byte;
  };
  for (const byte of Buffer.from(password)) absorb(byte);
  const hasTrailer = entry.generalPurposeBitFlag & 8;
  const check = hasTrailer ? entry.lastModFileTime >>> 8 : entry.crc32 >>> 24;
  let position = 0;
  for await (const chunk of chunks) {
    const clear = Buffer.from(
      chunk.map((byte) => absorb(byte ^ ((Math.imul(third | 2, (third | 2) ^ 1) >>> 8) & 0xff))),
    );
    if ((clear[CIPHER_HEADER_BYTES - 1 - position] ?? check) !== check) throw new Error('the password is wrong');
    yield clear.subarray(Math.max(0, CIPHER_HEADER_BYTES - position));
    position += chunk.length;
  }
}
