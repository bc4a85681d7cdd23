import { CommandError } from '../../core/errors.js';
import { isDirectory, permissionBits, statOf } from '../../system/files/inspect.js';
import { followLinks, parentOf } from '../../system/files/paths.js';
import { replaceFile } from '../../system/files/replace-file.js';
import { isPem, isPrivateKeyLabel, pemBlocks } from './pem.js';
import { isPkcs12 } from './pkcs12.js';

export const PRIVATE_MODE = 0o600;

export function holdsPrivateKey(bytes: Buffer): boolean {
  return isPkcs12(bytes) || pemBlocks(bytes).some(({ label }) => isPrivateKeyLabel(label));
}

/** Writes a function's result. As in Salt, a new PEM file is private. A file with a key is never left open to everyone. */
export async function writeOut(name: string, bytes: Buffer, secret: boolean = holdsPrivateKey(bytes)): Promise<void> {
  const path = followLinks(name);
  if (!isDirectory(parentOf(path))) throw new CommandError(`Cannot write ${name}, as its folder does not exist.`);
  const old = statOf(path);
  const isPrivate = old ? secret && (permissionBits(old) & 0o007) !== 0 : secret || isPem(bytes);
  await replaceFile(path, bytes, isPrivate ? { mode: PRIVATE_MODE } : {});
}
