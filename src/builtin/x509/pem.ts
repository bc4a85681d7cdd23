import { CommandError } from '../../core/errors.js';
import { readWhole } from '../../system/files/content.js';
import { isFile } from '../../system/files/inspect.js';
import { compileRegex } from '../../value/regex.js';
import type { Value } from '../../value/value.js';
import { parseHex } from './values.js';

const BEGIN = '-----BEGIN';

export interface PemBlock {
  readonly label: string;
  /** The lines that say how a key in OpenSSL's older format is encrypted. */
  readonly headers: readonly string[];
  readonly bytes: Buffer;
}

/** The bytes of a file, or those that `inlineBytes` finds in the value itself. */
export function sourceBytes(source: Value): Buffer {
  return isPath(source) ? readWhole({ path: source }) : inlineBytes(source);
}

export function isPath(source: Value): source is string {
  return typeof source === 'string' && !source.includes(BEGIN) && isFile(source);
}

/** The bytes of PEM, hexadecimal or base64 text. An error quotes only a path, as other text may be a private key. */
export function inlineBytes(source: Value): Buffer {
  if (source instanceof Uint8Array) return Buffer.from(source);
  const text = typeof source === 'string' ? source : '';
  if (text.includes(BEGIN)) return Buffer.from(text);
  if (/^\/.*$/.test(text)) throw new CommandError(`Could not load provided source. There is no file ${text}`);
  const base64 = /^(?:b64:)?([A-Za-z0-9+/=\s]+)$/.exec(text)?.[1];
  const bytes = parseHex(text) ?? (base64 && Buffer.from(base64, 'base64'));
  if (bytes) return bytes;
  throw new CommandError(
    'Could not load provided source. You need to pass an existing file, (PEM|hex|base64)-encoded string or raw bytes.',
  );
}

export function isPem(bytes: Buffer): boolean {
  return bytes.includes(BEGIN);
}

/** The blocks are found even if a template has removed their line ends, or written them as `\n`. */
export function pemBlocks(bytes: Buffer): PemBlock[] {
  const pieces = bytes.toString('latin1').replaceAll('\\n', '\n').split(`${BEGIN} `).slice(1);
  return pieces.flatMap((piece) => {
    const [, label, inside = ''] = /^([0-9A-Z ]+)-----(.*?)-----END \1-----/s.exec(piece) ?? [];
    const header = /Proc-Type: 4,ENCRYPTED|DEK-Info: (?:DES[\w-]+,[0-9A-F]{16}|[\w-]+,[0-9A-F]{32})/g;
    const base64 = inside.replace(header, '').replace(/\s/g, '');
    if (!label || !/^[A-Za-z0-9+/]+=*$/.test(base64)) return [];
    return { label, headers: inside.match(header) ?? [], bytes: Buffer.from(base64, 'base64') };
  });
}

export function toPem(label: string, bytes: Buffer, headers: readonly string[] = []): Buffer {
  const lines = [
    ...headers,
    ...(headers.length > 0 ? [''] : []),
    ...(bytes.toString('base64').match(/.{1,64}/g) ?? []),
  ];
  return Buffer.from(`${BEGIN} ${label}-----\n${lines.join('\n')}\n-----END ${label}-----\n`);
}

/** The first block with such a label, laid out properly. */
export function findPem(bytes: Buffer, wanted: (label: string) => boolean): Buffer | undefined {
  const block = pemBlocks(bytes).find(({ label }) => wanted(label));
  return block && toPem(block.label, block.bytes, block.headers);
}

export function isPrivateKeyLabel(label: string): boolean {
  return label.endsWith('PRIVATE KEY');
}

/** The DER of something that is stored either as that or in the first PEM block with this label. */
export function unwrap(bytes: Buffer, label: string): Buffer {
  return isPem(bytes) ? (pemBlocks(bytes).find((block) => block.label.endsWith(label))?.bytes ?? Buffer.of()) : bytes;
}

export function encodingOf(bytes: Buffer): 'pem' | 'der' {
  return isPem(bytes) ? 'pem' : 'der';
}

/** `type` is a regular expression for the label. */
export function pemEntry(given: Value, type: string | null): Buffer {
  const pattern = type === null ? undefined : compileRegex(`(?:${type})$`);
  const entry = findPem(sourceBytes(given), (label) => !pattern || !!pattern.match(label));
  if (!entry)
    throw new CommandError(type ? `PEM does not contain a single entry of type ${type}` : 'PEM text not valid');
  return entry;
}
