import { createHash } from 'node:crypto';
import { mkdir, readFile, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { redactUrl } from '../../core/redact.js';
import { withTemporaryFolder } from '../../core/temporary-folder.js';
import type { Context } from '../../plugin/context.js';
import { cacheSource } from '../../tree/fileserver/fetch.js';
import { runTool, tryTool } from '../command/tool.js';
import { isFile } from '../files/inspect.js';
import { saveEdited } from '../files/text-file.js';
import { which } from '../which.js';
import type { RepoRequest } from './store.js';

const ARMOUR = /-----BEGIN PGP PUBLIC KEY BLOCK-----(.*?)-----END PGP PUBLIC KEY BLOCK-----/gs;

/** The first byte of a public-key packet, in the old and new framings of RFC 4880. */
const PUBLIC_KEY_TAGS = [0x98, 0x99, 0x9a, 0xc6];

/** Keys in OpenPGP's binary form, from that or from armoured text. */
function binaryKeys(bytes: Buffer, origin: string): Buffer {
  const blocks = Array.from(bytes.toString('latin1').matchAll(ARMOUR), ([, body = '']) => {
    const data = body.split('\n').filter((line) => !/:|^\s*=\S{4}/.test(line));
    return Buffer.from(data.join(''), 'base64');
  });
  const keys = blocks.length > 0 ? Buffer.concat(blocks) : bytes;
  if (!PUBLIC_KEY_TAGS.includes(keys[0] ?? 0)) throw new CommandError(`${origin} is not an OpenPGP public key`);
  return keys;
}

function armoured(keys: Buffer): string {
  let checksum = 0xb704ce;
  for (const byte of keys) {
    checksum ^= byte << 16;
    for (let bit = 0; bit < 8; bit++) checksum = (checksum << 1) ^ (checksum & 0x800000 ? 0x1864cfb : 0);
  }
  const body = keys.toString('base64').replace(/.{1,64}/g, '$&\n');
  const tail = Buffer.from([checksum >> 16, checksum >> 8, checksum]).toString('base64');
  return `-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n${body}=${tail}\n-----END PGP PUBLIC KEY BLOCK-----\n`;
}

async function download(ctx: Context, url: string, saltenv: string): Promise<Buffer> {
  const path = await cacheSource(ctx, url, saltenv);
  if (path === undefined) throw new CommandError(`Error: file not found: ${redactUrl(url)}`);
  return readFile(path);
}

function lookupUrl(keyserver: string, id: string): string {
  const [, scheme = 'hkp', host = ''] = /^(?:(\w+):\/\/)?(.*?)\/*$/.exec(keyserver) ?? [];
  const port = scheme === 'hkp' && !/:\d+$/.test(host) ? ':11371' : '';
  return `${scheme.replace('hkp', 'http')}://${host}${port}/pks/lookup?op=get&options=mr&search=0x${id}`;
}

/** A key server may answer with any keys, so gpg picks out the one that was asked for. */
async function fromKeyserver(ctx: Context, keyserver: string, id: string): Promise<Buffer> {
  const stdin = await download(ctx, lookupUrl(keyserver, id), 'base');
  return withTemporaryFolder('gpg', async (home) => {
    const gpg = ['gpg', '--batch', '--no-autostart', '--homedir', home];
    await tryTool(ctx, [...gpg, '--import'], { stdin });
    const { bytes } = await tryTool(ctx, [...gpg, '--export', `0x${id}`]);
    if (bytes.length === 0)
      throw new CommandError(`Error: key retrieval failed: ${keyserver} did not give the key ${id}`);
    return bytes;
  });
}

function globalKeyring(label: string): string {
  return `/etc/apt/trusted.gpg.d/salt-${label}.gpg`;
}

/** Whether the request brings a key. A key that is given in two ways, or only in part, is an error. */
export function bringsKey({ key_url, key_text, keyid, keyserver, allow_insecure_key }: RepoRequest): boolean {
  const given = [key_url !== null, key_text !== null, keyid.length > 0].filter(Boolean).length;
  if (given > 1) throw new ArgumentError('You may use only one of "key_url", "key_text" and "keyid"/"keyserver".');
  if (keyid.length > 0 && keyserver === null) throw new ArgumentError('both keyserver and keyid options required.');
  if (!allow_insecure_key && /^http:/i.test(key_url ?? '')) {
    throw new ArgumentError("Cannot have 'key_url' using http with 'allow_insecure_key' set to False");
  }
  return given > 0;
}

/** Saves the request's keys in `keyring` or, with none, where apt trusts them for every repository. */
export async function installKeys(ctx: Context, request: RepoRequest, keyring: string | undefined): Promise<void> {
  const { key_url, key_text, keyid, keyserver, saltenv } = request;
  const keys = new Map<string, Buffer>();
  for (const id of keyid) keys.set(id, await fromKeyserver(ctx, keyserver ?? '', id));
  if (keyid.length === 0) {
    const bytes = key_url === null ? Buffer.from(key_text ?? '') : await download(ctx, key_url, saltenv);
    const key = binaryKeys(bytes, key_url === null ? 'key_text' : redactUrl(key_url));
    const hash = createHash('sha256').update(key_url ?? key);
    keys.set(hash.digest('hex').slice(0, 12), key);
  }
  if (keyring !== undefined) return saveKeyring(keyring, Buffer.concat([...keys.values()]));
  for (const [label, key] of keys) await saveKeyring(globalKeyring(label), key);
}

/** apt tells the two forms apart by the file's suffix, and reads the file as an unprivileged user. */
async function saveKeyring(path: string, keys: Buffer): Promise<void> {
  await mkdir(dirname(path), { recursive: true, mode: 0o755 });
  await saveEdited(path, path.endsWith('.asc') ? Buffer.from(armoured(keys)) : keys, null, { mode: 0o644 });
}

export async function removeKey(ctx: Context, id: string): Promise<void> {
  if (isFile(globalKeyring(id))) await rm(globalKeyring(id));
  else if (which('apt-key')) await runTool(ctx, ['apt-key', 'del', id]);
  else throw new CommandError(`${globalKeyring(id)} does not exist, and 'apt-key' cannot be found`);
}
