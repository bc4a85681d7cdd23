import { setTimeout as sleep } from 'node:timers/promises';
import { ConfigError, messageOf } from '../../../core/errors.js';
import { onAbort, runTogether, type Service } from '../../../core/lifecycle.js';
import { repr, str } from '../../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../../value/value.js';
import { treeHasPlugin } from '../plugins.js';
import type { SaltHost } from '../salt/installed.js';
import { lackOf } from './opened.js';
import { type PluginHost, Supervisor } from './supervisor.js';

const LOOK_MS = 1000;

export interface Engine {
  readonly name: string;
  readonly module: string;
  readonly kwargs: Dict;
}

/**
 * The engines to start. It throws a ConfigError if `engines` is malformed. Salt's master runs its reactor as an engine,
 * and ours has one built in, so a second would react to everything twice.
 */
export function configuredEngines(host: SaltHost): Engine[] {
  const given = host.opts.get('engines');
  const entries = (sequenceOf(given) ?? [given]).flatMap((item): [Value, Value][] =>
    item instanceof Dict ? [...item] : [[item, null]],
  );
  const isBuiltIn = ({ module }: Engine): boolean =>
    module === 'reactor' && host.opts.role === 'master' && !treeHasPlugin('engines', module, host);
  return entries.map(readEngine).filter((engine) => !isBuiltIn(engine));
}

function readEngine([name, settings]: [Value, Value]): Engine {
  if (typeof name !== 'string') throw new ConfigError(`The option 'engines' must name engines, not ${repr(name)}.`);
  if (settings !== null && !(settings instanceof Dict))
    throw new ConfigError(`The option 'engines': The arguments of '${name}' must be a mapping.`);
  const kwargs = new Dict(settings ?? []);
  const module = str(kwargs.get('engine_module') ?? name);
  kwargs.delete('engine_module');
  return { name, module, kwargs };
}

/** A master's engines are synced without it, so it need not start while one is missing. */
export async function masterEngines(host: PluginHost): Promise<Service> {
  const engines = configuredEngines(host);
  for (const { module } of engines) {
    const lack = await lackOf('engines', module, host);
    if (lack) throw new ConfigError(`The option 'engines': ${lack}`);
  }
  return enginesService(engines, host);
}

export function enginesService(engines: readonly Engine[], host: PluginHost): Service {
  return (signal) =>
    runTogether(
      signal,
      engines.map((engine) => (stop) => keepRunning(engine, host, stop)),
    );
}

async function keepRunning({ name, module, kwargs }: Engine, host: PluginHost, signal: AbortSignal): Promise<void> {
  const supervisor = new Supervisor('engines', name, module, host);
  const release = onAbort(signal, () => void supervisor.stop());
  try {
    for (;;) {
      if (!(await supervisor.open(signal))) continue;
      host.log.info(`Starting the engine '${name}'.`);
      const ended = supervisor
        .plugin(0)
        .call('start', [], kwargs)
        .then(() => 'its start() returned', messageOf);
      void ended.then((cause) => supervisor.fail(cause));
      while (supervisor.isCurrent) {
        await sleep(LOOK_MS, undefined, { signal });
        await supervisor.ping();
      }
    }
  } finally {
    release();
    await supervisor.stop();
  }
}
