import { readFileSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { unlessMissing } from '../config/expand-glob.js';
import type { Opts } from '../config/opts.js';
import { writeAtomic } from '../core/atomic-write.js';
import { decodeSource } from '../core/text.js';
import { Dict, dict } from '../value/value.js';

/** The keys of a schedule that are not jobs. */
export const SCHEDULE_SETTINGS: readonly string[] = ['enabled', 'splay', 'skip_during_range', 'skip_function'];

/** Where Salt keeps the schedule, which a minion reads back as part of its config. */
function savedPath(opts: Opts): string {
  return resolve(dirname(opts.str('conf_file')), dirname(opts.str('default_include')), '_schedule.conf');
}

/** Undefined if none has been saved. */
export async function readSavedSchedule(opts: Opts): Promise<Dict | undefined> {
  const path = savedPath(opts);
  const bytes = unlessMissing(() => readFileSync(path));
  const settings = bytes && (await import('../yaml/load.js')).loadYaml(decodeSource(bytes, path), path);
  const schedule = settings instanceof Dict ? settings.get('schedule') : undefined;
  return schedule instanceof Dict ? schedule : undefined;
}

export async function saveSchedule(opts: Opts, schedule: Dict): Promise<void> {
  const path = savedPath(opts);
  const text = (await import('../yaml/dump.js')).dumpYaml(dict({ schedule }), { flowStyle: false, sortKeys: true });
  await mkdir(dirname(path), { recursive: true });
  // A job's arguments may be secret.
  await writeAtomic(path, text, { mode: 0o600, durable: true });
}
