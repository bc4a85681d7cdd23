import { join } from 'node:path';
import { SaltError } from '../../../core/errors.js';
import { runProgram } from '../../../core/process.js';
import { escapeControls, textOrBytes } from '../../../core/text.js';
import type { LookupContext } from '../../../plugin/context.js';
import { findSetting, settingSources } from '../../../plugin/settings.js';
import { str } from '../../../value/repr.js';
import { Dict, truthy, type Value } from '../../../value/value.js';

const MESSAGE = /(-----BEGIN PGP MESSAGE-----.*?-----END PGP MESSAGE-----)/s;
const TIMEOUT_MS = 60_000;

/** Replaces every armoured PGP message, in text or anywhere among a document's values, with what it says. */
export async function decryptAll(value: Value, file: string, ctx: LookupContext): Promise<Value> {
  if (typeof value === 'string' || value instanceof Uint8Array) return decryptText(value, file, ctx);
  if (Array.isArray(value)) for (const [at, item] of value.entries()) value[at] = await decryptAll(item, file, ctx);
  if (value instanceof Dict) for (const [key, item] of value) value.set(key, await decryptAll(item, file, ctx));
  return value;
}

async function decryptText(value: string | Uint8Array, file: string, ctx: LookupContext): Promise<Value> {
  // Latin-1 carries any bytes through the text operations unchanged.
  const pieces = Buffer.from(value).toString('latin1').split(MESSAGE);
  if (pieces.length === 1) return value;
  let clear = '';
  for (const [at, piece] of pieces.entries())
    clear += at % 2 === 0 ? piece : await decrypt(piece.replaceAll('\\n', '\n'), file, ctx);
  let end = clear.length;
  while (clear[end - 1] === '\n') end--;
  return textOrBytes(Buffer.from(clear.slice(0, end), 'latin1'));
}

async function decrypt(message: string, file: string, ctx: LookupContext): Promise<string> {
  const home = keyDirectory(ctx);
  const { stdout, stderr, retcode } = await runProgram(['gpg', '--homedir', home, '--batch', '--no-tty', '--decrypt'], {
    stdin: Buffer.from(message, 'latin1'),
    timeoutMs: TIMEOUT_MS,
    signal: ctx.signal,
  });
  // A signature that cannot be checked makes gpg fail after it has decrypted the message.
  if (retcode === 0 || stdout.length > 0) return stdout.toString('latin1');
  const problem = `Could not decrypt a PGP message in ${file} with the keys in ${home}: ${escapeControls(stderr.toString().trim())}`;
  if (ctx.opts.get('gpg_decrypt_must_succeed')) throw new SaltError(problem);
  ctx.log.warn(problem);
  return message;
}

function keyDirectory(ctx: LookupContext): string {
  const configured = findSetting(settingSources(ctx), 'gpg_keydir') ?? null;
  return truthy(configured) ? str(configured) : join(str(ctx.opts.data.get('config_dir') ?? '/etc/salt'), 'gpgkeys');
}
