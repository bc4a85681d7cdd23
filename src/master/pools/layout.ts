import type { Opts } from '../../config/opts.js';
import { ConfigError } from '../../core/errors.js';
import { repr } from '../../value/repr.js';
import { Dict, truthy, type Value } from '../../value/value.js';

/** This name stands for every command that no pool lists. */
export const ANY_COMMAND = '*';

export interface PoolSpec {
  readonly name: string;
  readonly workers: number;
  readonly commands: readonly string[];
}

const SIGN_IN_WORKERS = 2;

/** Returns the pools that `worker_pools` and `worker_threads` ask for. Throws one error that lists every fault. */
export function poolLayout(opts: Opts): PoolSpec[] {
  const faults: string[] = [];
  const workers = workerCount(opts.value('worker_threads'), 'worker_threads', faults);
  const catchAll = { name: 'default', workers, commands: [ANY_COMMAND] };
  const configured = opts.value('worker_pools');
  let pools: PoolSpec[] = [
    { name: 'auth', workers: SIGN_IN_WORKERS, commands: ['_auth'] },
    { name: 'pillar', workers, commands: ['_pillar', ...(opts.get('master_tops').size > 0 ? ['_master_tops'] : [])] },
    // These commands wait for returns, so they must not take the workers that receive them. A reload may allow them.
    { name: 'peer', workers, commands: ['minion_runner', 'minion_publish'] },
    catchAll,
  ];
  if (!opts.get('worker_pools_enabled')) pools = [catchAll];
  else if (truthy(configured)) pools = configuredPools(configured, faults);
  if (faults.length === 0) return pools;
  throw new ConfigError(['Worker pools configuration validation failed:', ...faults].join('\n  - '));
}

function configuredPools(configured: Value, faults: string[]): PoolSpec[] {
  if (!(configured instanceof Dict)) {
    faults.push('worker_pools must be a mapping of pool names to their settings.');
    return [];
  }
  const pools = [...configured].map(([name, settings]) => readPool(name, settings, faults));
  const owners = new Map<string, string>();
  for (const { name, commands } of pools) {
    for (const command of commands) {
      const owner = owners.get(command);
      if (owner === undefined) owners.set(command, name);
      else faults.push(`Command '${command}' is listed twice: in pool '${owner}' and in pool '${name}'.`);
    }
  }
  if (!owners.has(ANY_COMMAND)) faults.push("No catchall pool ('*') found: one pool must list '*' in its commands.");
  return pools;
}

function readPool(name: Value, settings: Value, faults: string[]): PoolSpec {
  const label = `Pool ${repr(name)}`;
  const text = typeof name === 'string' ? name : repr(name);
  if (typeof name !== 'string' || /^(\.\.)?$|[/\\\0]/.test(name)) {
    faults.push(`${label}: its name must be text that is not empty or '..', and holds no '/', '\\' or NUL.`);
  }
  if (!(settings instanceof Dict)) {
    faults.push(`${label}: its settings must be a mapping with worker_count and commands.`);
    return { name: text, workers: 1, commands: [] };
  }
  const workers = workerCount(settings.get('worker_count') ?? null, `${label}: worker_count`, faults);
  const listed = settings.get('commands');
  const commands: string[] = [];
  if (!Array.isArray(listed) || listed.length === 0)
    faults.push(`${label}: commands must be a list that is not empty.`);
  for (const command of Array.isArray(listed) ? listed : []) {
    if (typeof command === 'string') commands.push(command);
    else faults.push(`${label}: the command ${repr(command)} must be text.`);
  }
  return { name: text, workers, commands };
}

function workerCount(value: Value, label: string, faults: string[]): number {
  if (typeof value === 'number' && value >= 1) return value;
  faults.push(`${label} must be an integer of at least 1, not ${repr(value)}.`);
  return 1;
}
