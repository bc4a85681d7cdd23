import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { EXPLICIT_KEYS, readEntry } from '../../schedule/entry.js';
import { SCHEDULE_SETTINGS } from '../../schedule/saved.js';
import { str } from '../../value/repr.js';
import { Dict, deepCopy, dict, type Value } from '../../value/value.js';

const setting = (doc: string): ReturnType<typeof p.any> => p.any(doc).default(null);

/** A job's settings, as functions and states take them. */
export const ITEM_PARAMS = {
  function: p.str('The function to run').optional(),
  job_args: setting('A list of its arguments'),
  job_kwargs: setting('A mapping of its keyword arguments'),
  seconds: setting('Part of the interval'),
  minutes: setting('Part of the interval'),
  hours: setting('Part of the interval'),
  days: setting('Part of the interval'),
  cron: setting('A cron expression'),
  when: setting('A time, or a list of times'),
  once: setting('One date and time'),
  once_fmt: setting('The format of `once`'),
  splay: setting('Start up to this many seconds late, or between `start` and `end`'),
  range: setting('Run only between `start` and `end`, or with `invert` only outside'),
  skip_during_range: setting('Do not run between `start` and `end`'),
  after: setting('Run only after this time'),
  until: setting('Run only before this time'),
  run_on_start: setting('Run at once; the default for an interval'),
  maxrunning: p.int('The most runs at once').default(1),
  jid_include: p.bool('Count its runs against `maxrunning`').default(true),
  return_job: setting('Send results to the master, which is the default'),
  metadata: setting('A mapping to send with each result'),
  enabled: p.bool('Whether it runs').default(true),
  returner: setting('Returners that also get each result'),
  return_config: setting("The name of the returners' other settings"),
  return_kwargs: setting('Settings for the returners'),
  run_after_skip_range: setting('Run once after `skip_during_range`, if that left a run out'),
};

export const SAVE_PARAMS = {
  persist: p.bool('Save the change for the next start').default(true),
  offline: p.bool('Change only the saved schedule, not the running minion').default(false),
};

export function say(result: boolean, comment: Value): Dict {
  return dict({ comment, result });
}

/** The entry for a schedule, or the reason why these settings make none. */
export function buildItem(name: string, a: Args<typeof ITEM_PARAMS>, ctx: Context): Dict | string {
  const item = dict({ name });
  for (const key of Object.keys(ITEM_PARAMS) as (keyof typeof ITEM_PARAMS)[]) {
    if (a[key] !== null) item.set(key.replace(/^job_/, ''), a[key]);
  }
  if (name === '' || SCHEDULE_SETTINGS.includes(name)) return `A job cannot be called '${name}'.`;
  const whens = [ctx.grains, ctx.pillar].map((data) => data.get('whens')).filter((names) => names instanceof Dict);
  try {
    readEntry(name, item, new Dict(whens.flatMap((names) => [...names])));
    return item;
  } catch (error) {
    if (!(error instanceof ArgumentError)) throw error;
    return `Job ${name} is not valid. ${error.message}`;
  }
}

/** An entry as it is listed and compared: without the notes that Salt's scheduler keeps in it. */
export function shownItem(name: Value, entry: Value): Value {
  if (!(entry instanceof Dict) || SCHEDULE_SETTINGS.includes(str(name))) return entry;
  const isNote = (key: string): boolean => /^(?:_|saved$|run$)/.test(key) || EXPLICIT_KEYS.includes(key);
  const kept = [...deepCopy(entry)].filter(([key, value]) => value !== null && !isNote(str(key)));
  return dict({ name, enabled: true }).update(kept);
}
