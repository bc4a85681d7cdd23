import type { Opts } from '../../config/opts.js';
import { ConfigError } from '../../core/errors.js';
import { settingSources } from '../../plugin/settings.js';
import { filesNamed } from '../../tree/extensions/contract/files.js';
import type { SaltHost } from '../../tree/extensions/salt/installed.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';
import type { Returner, ReturnerHost, Setting } from './returner.js';

const RETURNERS: ReadonlyMap<string, () => Promise<{ returner: Returner }>> = new Map([
  ['highstate', () => import('./highstate.js')],
  ['pgjsonb', () => import('./pgjsonb.js')],
  ['rawfile_json', () => import('./rawfile-json.js')],
  ['syslog', () => import('./syslog.js')],
]);

export const RETURNER_NAMES: readonly string[] = [...RETURNERS.keys()];

/** Salt takes a list of returners, or their names with commas between them. */
export function returnerNames(...lists: readonly (Value | undefined)[]): string[] {
  const items = lists.flatMap((list) => sequenceOf(list) ?? (list ? [list] : []));
  return [...new Set(items.flatMap((item) => str(item).split(',')).map((name) => name.trim()))].filter(Boolean);
}

/** Undefined if there is none of that name, or the tree has its own. */
export async function builtinReturner(name: string, host: SaltHost): Promise<Returner | undefined> {
  const load = RETURNERS.get(name);
  return load && filesNamed('returners', name, host).length === 0 ? (await load()).returner : undefined;
}

export function disabledFault(name: string, { opts }: SaltHost): string | undefined {
  const isDisabled = opts.get('disable_returners').includes(name);
  return isDisabled ? `The returner '${name}' is listed in 'disable_returners'.` : undefined;
}

/** Says why this returner would get nothing, if that can be told without running it. */
export async function returnerFault(name: string, host: SaltHost, use?: 'events'): Promise<string | undefined> {
  const disabled = disabledFault(name, host);
  if (disabled) return disabled;
  const builtin = await builtinReturner(name, host);
  if (builtin) return use && !builtin.writeEvents ? `The returner '${name}' does not take events.` : undefined;
  const lack = await (await import('../../tree/extensions/supervised/opened.js')).lackOf('returners', name, host);
  return lack && `${lack} The built-in returners are ${RETURNER_NAMES.join(', ')}.`;
}

export type ReturnerOption = 'return' | 'schedule_returner' | 'event_return' | 'master_job_cache' | 'ext_job_cache';

/** `local_cache` stands for the master's own store. */
export function returnersIn(opts: Opts, option: ReturnerOption): string[] {
  return returnerNames(opts.get(option)).filter((name) => !(option.endsWith('_cache') && name === 'local_cache'));
}

export async function checkReturnerOption(host: SaltHost, option: ReturnerOption): Promise<void> {
  for (const name of returnersIn(host.opts, option)) {
    const fault = await returnerFault(name, host, option === 'event_return' ? 'events' : undefined);
    if (fault) throw new ConfigError(`The option '${option}': ${fault}`);
  }
}

/** A job's `ret_kwargs` come first, then the settings under its `ret_config`, and then the returner's usual ones. */
export function settingsOf({ section = '' }: Returner, host: ReturnerHost, job: Dict = new Dict()): Setting {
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
