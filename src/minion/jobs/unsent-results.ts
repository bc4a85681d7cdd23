import { existsSync, linkSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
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

/**
 * Keeps a result that can never be sent in a file for the operator, and returns a short failure that names the file.
 * `outboxFile` already holds the result.
 */
export function keepUnsent(opts: Opts, result: Dict, reason: string, outboxFile?: string): Dict {
  let outcome: string;
  try {
    outcome = `The whole result is kept on the minion, in ${keep(opts, result, outboxFile)}`;
  } catch (error) {
    if (!isExplained(error) && !(error instanceof RangeError)) throw error;
    outcome = `The minion could not keep it either: ${messageOf(error)}`;
  }
  const arg = result.get('fun_args') ?? [];
  const load = dict({ arg: repr(arg).length > LONGEST_ARGUMENTS ? [] : arg }).update(result);
  return failureOf(load, `The job ran, but its result cannot be sent. ${reason} ${outcome}`);
}

/** Returns the path of the file. */
function keep(opts: Opts, result: Dict, outboxFile: string | undefined): string {
  const folder = join(jobFolder(opts), 'unsent');
  const stem = join(folder, str(result.get(OWN_JOB_FIELD) ?? result.get('jid') ?? null));
  const [json, packed] = [`${stem}.json`, `${stem}.msgpack`];
  const bytesAs = (bytes: Uint8Array): string => repr(bytes);
  const text = dumpJson(dict({ version: FORMAT_VERSION }).update(result), { ensureAscii: false, bytesAs });
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  removeOldest(folder, opts.get('outbox_max_size') * MIB - Buffer.byteLength(text));
  try {
    writeFileSync(json, text, { mode: 0o600, flush: true });
    return json;
  } catch (error) {
    rmSync(json, { force: true });
    if (!outboxFile) throw locateNoRoom(error, json);
  }
  // A second name for the outbox's file needs no room on the disk.
  if (!existsSync(packed)) linkSync(outboxFile, packed);
  return packed;
}

/** Removes files, oldest job first, until the rest take no more than `mostBytes`. */
function removeOldest(folder: string, mostBytes: number): void {
  let bytes = 0;
  for (const name of readdirSync(folder).sort().reverse()) {
    bytes += statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0;
    if (bytes > mostBytes) rmSync(join(folder, name), { force: true });
  }
}
