import { readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Opts } from '../../../config/opts.js';
import { ConfigError, errorCode } from '../../../core/errors.js';
import { decodeSource } from '../../../core/text.js';
import { Dict } from '../../../value/value.js';

export function grainsFilePath(opts: Opts): string {
  return join(dirname(opts.get('conf_file')), 'grains');
}

/** The grains in the `grains` file beside the config. A broken file is an error, since targeting depends on it. */
export async function readGrainsFile(opts: Opts): Promise<Dict> {
  const path = grainsFilePath(opts);
  const bytes = await readFile(path).catch((error: unknown) => {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'EISDIR') return undefined;
    throw error;
  });
  if (bytes === undefined) return new Dict();
  const { loadYaml } = await import('../../../languages/yaml/load.js');
  const grains = loadYaml(decodeSource(bytes, path), path) ?? new Dict();
  if (grains instanceof Dict) return grains;
  throw new ConfigError(`${path} must hold a mapping of grain names to values.`);
}
