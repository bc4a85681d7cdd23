import { Header } from 'tar/header';

const BLOCK = 512;

/** Returns a tar file of a minion's key pair, to unpack in its `pki_dir`. */
export function keyArchive(pub: string, priv: string): Buffer {
  const entries = [entry('minion.pub', pub, 0o644), entry('minion.pem', priv, 0o600)];
  return Buffer.concat([...entries, Buffer.alloc(2 * BLOCK)]);
}

function entry(path: string, text: string, mode: number): Buffer {
  const size = Buffer.byteLength(text);
  const blocks = Buffer.alloc(BLOCK + Math.ceil(size / BLOCK) * BLOCK);
  new Header({ path, mode, size, type: 'File', uid: 0, gid: 0, mtime: new Date() }).encode(blocks);
  blocks.write(text, BLOCK);
  return blocks;
}
