import type { Opts } from '../../config/opts.js';
import { ConfigError, UnavailableError } from '../../core/errors.js';
import { settingSources } from '../../plugin/settings.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';
import type { Returner, ReturnerHost, Setting } from './returner.js';

const RETURNERS: ReadonlyMap<string, () => Promise<{ returner: Returner }>> = new Map([
  ['highstate', () => import('./highstate.js')],
  ['pgjsonb', () => import('./pgjsonb.js')],
  ['rawfile_json', () => import('./rawfile-json.js')],
  ['syslog', () => import('./syslog.js')],
]);

/** Salt takes a list of returners, or their names with commas between them. */
export function returnerNames(...lists: readonly (Value | undefined)[]): string[] {
  const items = lists.flatMap((list) => sequenceOf(list) ?? (list ? [list] : []));
  return [...new Set(items.flatMap((item) => str(item).split(',')).map((name) => name.trim()))].filter(Boolean);
}

export async function loadReturner(name: string): Promise<Returner> {
  const load = RETURNERS.get(name);
  if (!load) throw new UnavailableError(unknownReturner(name));
  return (await load()).returner;
}

function unknownReturner(name: string): string {
  return `The returner '${name}' is not supported. The returners are ${[...RETURNERS.keys()].join(', ')}.`;
}

/** Says why each of these returners that would never get anything would not. */
export async function returnerFaults(
  names: Value | undefined,
  use: 'results' | 'events' = 'results',
): Promise<string[]> {
  const faults: string[] = [];
  for (const name of returnerNames(names)) {
    if (!RETURNERS.has(name)) faults.push(unknownReturner(name));
    else if (use === 'events' && !(await loadReturner(name)).writeEvents)
      faults.push(`The returner '${name}' does not take events.`);
  }
  return faults;
}

export async function checkReturnerOption(
  opts: Opts,
  option: 'return' | 'schedule_returner' | 'event_return',
): Promise<void> {
  const [fault] = await returnerFaults(opts.get(option), option === 'event_return' ? 'events' : 'results');
  if (fault) throw new ConfigError(`The option '${option}': ${fault}`);
}

/** A job's `ret_kwargs` come first, then the settings under its `ret_config`, and then the returner's usual ones. */
export function settingsOf({ section }: Returner, host: ReturnerHost, job: Dict = new Dict()): Setting {
  const sources = settingSources(host);
  const option = (name: string): Value | undefined => sources.find((source) => source.has(name))?.get(name);
  const config = job.get('ret_config');
  const sections = [...(config ? [`${str(config)}.${section}`] : []), section];
  return (name) => {
    const within = (holder: Value | undefined): Value | undefined =>
      holder instanceof Dict ? holder.get(name) : undefined;
    const values = sections.flatMap((prefix) => [within(option(prefix)), option(`${prefix}.${name}`)]);
    return [within(job.get('ret_kwargs')), ...values].find((value) => (value ?? '') !== '');
  };
}
