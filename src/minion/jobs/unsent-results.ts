import { mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jobFolder } from '../../config/job-folder.js';
import type { Opts } from '../../config/opts.js';
import { isExplained, messageOf } from '../../core/errors.js';
import { locateNoRoom } from '../../core/full-disk.js';
import { OWN_JOB_FIELD } from '../../protocol/extensions.js';
import { dumpJson } from '../../value/json.js';
import { repr, str } from '../../value/repr.js';
import { type Dict, dict } from '../../value/value.js';
import { failureOf } from './job.js';

const FORMAT_VERSION = 1;
const MIB = 1024 * 1024;
/** Longer arguments are left out of the failure, as they may be what made the result too large. */
const LONGEST_ARGUMENTS = 64 * 1024;

/** Keeps a result that can never be sent in a file for the operator, and returns a short failure that names the file. */
export function keepUnsent(opts: Opts, result: Dict, reason: string): Dict {
  const folder = join(jobFolder(opts), 'unsent');
  const name = `${str(result.get(OWN_JOB_FIELD) ?? result.get('jid') ?? null)}.json`;
  let outcome = `The whole result is kept on the minion, in ${join(folder, name)}`;
  try {
    const bytesAs = (bytes: Uint8Array): string => repr(bytes);
    const text = dumpJson(dict({ version: FORMAT_VERSION }).update(result), { ensureAscii: false, bytesAs });
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    removeOldest(folder, opts.get('outbox_max_size') * MIB - Buffer.byteLength(text));
    write(join(folder, name), text);
  } catch (error) {
    if (!isExplained(error) && !(error instanceof RangeError)) throw error;
    outcome = `The minion could not keep it either: ${messageOf(error)}`;
  }
  const arg = result.get('fun_args') ?? [];
  const load = dict({ arg: repr(arg).length > LONGEST_ARGUMENTS ? [] : arg }).update(result);
  return failureOf(load, `The job ran, but its result cannot be sent. ${reason} ${outcome}`);
}

function write(path: string, text: string): void {
  try {
    writeFileSync(path, text, { mode: 0o600, flush: true });
  } catch (error) {
    rmSync(path, { force: true });
    throw locateNoRoom(error, path);
  }
}

/** Removes files, oldest job first, until the rest take no more than `mostBytes`. */
function removeOldest(folder: string, mostBytes: number): void {
  let bytes = 0;
  for (const name of readdirSync(folder).sort().reverse()) {
    bytes += statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0;
    if (bytes > mostBytes) rmSync(join(folder, name), { force: true });
  }
}
