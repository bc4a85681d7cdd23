import type { Opts } from '../config/opts.js';
import { readSavedSetting, saveSetting } from '../config/saved.js';
import type { Dict } from '../value/value.js';

/** The keys of a schedule that are not jobs. */
export const SCHEDULE_SETTINGS: readonly string[] = ['enabled', 'splay', 'skip_during_range', 'skip_function'];

/** Where Salt keeps the schedule. */
const SAVED = { file: '_schedule.conf', key: 'schedule' };

/** Undefined if none has been saved. */
export function readSavedSchedule(opts: Opts): Promise<Dict | undefined> {
  return readSavedSetting(opts, SAVED);
}

export async function saveSchedule(opts: Opts, schedule: Dict): Promise<void> {
  await saveSetting(opts, SAVED, schedule);
}
