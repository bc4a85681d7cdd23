import { existsSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { writeAtomic } from '../../core/atomic-write.js';
import { isPathComponent } from '../../core/confine.js';
import { SaltError } from '../../core/errors.js';
import { publishSigningAlgorithm } from '../../master/auth/keys/broadcast.js';
import { signatureFileName, signPublicKey } from '../../master/auth/keys/key-signature.js';
import { ensureKeyPair, fingerprint, parsePublicKey, readKeyPair } from '../../protocol/crypto/keys.js';
import { masterKeyName } from '../../store/keys/master-key-name.js';
import { UsageError } from '../flags/flags.js';
import type { KeyCommand } from './flags.js';

/** A pair that exists is kept. */
export async function generateKeys({ line, opts, printer }: Omit<KeyCommand, 'store'>, name: string): Promise<number> {
  if (!isPathComponent(name)) throw new UsageError('--gen-keys takes a name. Give its folder with --gen-keys-dir.');
  const folder = resolve(line.text('gen-keys-dir') ?? '.');
  const path = join(folder, `${name}.pem`);
  const existed = existsSync(path);
  await ensureKeyPair(folder, name, line.number('keysize') ?? opts.get('keysize'));
  const finger = fingerprint(readKeyPair(path).publicPem, opts.get('hash_type'));
  printer.say(`${existed ? 'Kept the existing' : 'Wrote'} ${path} and ${name}.pub, with the fingerprint ${finger}`);
  return 0;
}

export async function generateSignature({ line, opts, printer }: Omit<KeyCommand, 'store'>): Promise<number> {
  const pkiDir = opts.get('pki_dir');
  const folder = line.text('signature-path') ?? pkiDir;
  const path = join(folder, signatureFileName(opts));
  if (existsSync(path)) throw new SaltError(`${path} exists. Remove it first to make a new signature.`);
  const publicPath = line.text('pub') ?? join(pkiDir, `${masterKeyName(opts)}.pub`);
  const publicPem = await readFile(publicPath, 'utf8');
  if (!parsePublicKey(publicPem)) throw new SaltError(`${publicPath} is not an RSA public key.`);
  const signingName = opts.get('master_sign_key_name');
  if (line.has('auto-create') && !line.has('priv')) {
    await ensureKeyPair(pkiDir, signingName, line.number('keysize') ?? opts.get('keysize'));
  }
  const privatePath = line.text('priv') ?? join(pkiDir, `${signingName}.pem`);
  if (!existsSync(privatePath)) throw new SaltError(`${privatePath} does not exist. Use --priv or --auto-create.`);
  const signature = signPublicKey(readKeyPair(privatePath).privateKey, publicPem, publishSigningAlgorithm(opts));
  await mkdir(folder, { recursive: true });
  await writeAtomic(path, signature, { mode: 0o644 });
  printer.say(`Wrote ${path}`);
  return 0;
}
