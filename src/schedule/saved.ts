import type { Opts } from '../config/opts.js';
import { readSavedSetting, saveSetting } from '../config/saved.js';
import type { Dict } from '../value/value.js';

/** These keys of a schedule are not jobs. */
export const SCHEDULE_SETTINGS: readonly string[] = ['enabled', 'splay', 'skip_during_range', 'skip_function'];

/** Salt keeps the schedule in the same place. */
const SAVED = { file: '_schedule.conf', key: 'schedule' };

/** Returns undefined if no schedule has been saved. */
export function readSavedSchedule(opts: Opts): Promise<Dict | undefined> {
  return readSavedSetting(opts, SAVED);
}

export async function saveSchedule(opts: Opts, schedule: Dict): Promise<void> {
  await saveSetting(opts, SAVED, schedule);
}
