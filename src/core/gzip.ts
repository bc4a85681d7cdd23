import { promisify } from 'node:util';

// Few runs compress anything, so zlib is loaded on first use.

export async function gzip(data: Uint8Array, level: number): Promise<Buffer> {
  return promisify((await import('node:zlib')).gzip)(data, { level: Math.min(Math.max(level, 1), 9) });
}

/** Throws if the data would unpack to more than `maxOutputLength` bytes. */
export async function gunzip(data: Uint8Array, maxOutputLength: number): Promise<Buffer> {
  return promisify((await import('node:zlib')).gunzip)(data, { maxOutputLength });
}
