import type { Context } from '../../plugin/context.js';
import { askRunning } from '../../plugin/perform.js';
import { readSavedSchedule, saveSchedule } from '../../schedule/saved.js';
import { Dict, deepCopy, dict, type Value } from '../../value/value.js';

/** A minion's schedule, to read and to change. */
export interface CurrentSchedule {
  /** These jobs are from the config or were added since. They win over pillar's. */
  readonly own: Dict;
  readonly fromPillar: Dict;
  readonly all: Dict;
  /** An entry of None deletes the job. */
  set(name: string, entry: Value, persist: boolean): Promise<void>;
}

/** The schedule of the running daemon or, if there is none or `offline` is set, the one that it will start with. */
export async function openSchedule(ctx: Context, offline: boolean): Promise<CurrentSchedule> {
  const { opts, node } = ctx;
  const live = offline ? undefined : await node.askDaemon('schedule.list');
  if (live instanceof Dict) {
    const [own, fromPillar] = [live.get('opts') as Dict, live.get('pillar') as Dict];
    return {
      ...{ own, fromPillar, all: new Dict(fromPillar).update(own) },
      set: async (name, entry, persist) => void (await askRunning(ctx, 'schedule.set', dict({ name, entry, persist }))),
    };
  }
  const own = (await readSavedSchedule(opts)) ?? deepCopy(opts.get('schedule'));
  return {
    ...{ own, fromPillar: new Dict(), all: new Dict(own) },
    set: (name, entry) => {
      if (entry === null) own.delete(name);
      else own.set(name, entry);
      return saveSchedule(opts, own);
    },
  };
}
