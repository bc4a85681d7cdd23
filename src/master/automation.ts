import type { LiveConfig } from '../config/live.js';
import type { Opts } from '../config/opts.js';
import { onAbort, type Service } from '../core/lifecycle.js';
import type { Logger } from '../core/logger.js';
import type { EventBus } from '../protocol/events/bus.js';
import { truthy } from '../value/value.js';
import type { Refusals } from './auth/refusals.js';
import type { Cluster } from './cluster/cluster.js';
import type { JobService } from './jobs/service.js';
import { presenceEvents } from './presence/events.js';
import type { Presence } from './presence/presence.js';
import type { ReactorTable } from './reactor/table.js';
import type { Runs } from './runners/runs.js';

interface AutomationParts {
  readonly config: LiveConfig;
  readonly log: Logger;
  readonly bus: EventBus;
  readonly cluster: Cluster | undefined;
  readonly refusals: Refusals;
  readonly presence: Presence;
  readonly jobs: JobService;
  readonly runs: Runs;
  readonly reactorTable: ReactorTable;
}

/** What the master does of its own accord. Only what is configured is loaded, and a fault in it stops the start. */
export async function automationServices(parts: AutomationParts): Promise<Service[]> {
  const { config, log, bus, cluster, refusals, presence, jobs, runs, reactorTable } = parts;
  const { opts } = config;
  const services = [
    await onceConfigured(config, async (next) => {
      if (!truthy(next.get('reactor'))) return undefined;
      const { reactorService } = await import('./reactor/reactor.js');
      return reactorService({ config, log, bus, publisher: jobs.publisher, runs, refusals, cluster }, reactorTable);
    }),
    await onceConfigured(config, async (next) => {
      if (next.get('schedule').size === 0) return undefined;
      await (await import('../builtin/returners/table.js')).checkReturnerOption({ opts, log }, 'schedule_returner');
      const { scheduleService } = await import('./runners/schedule.js');
      return scheduleService(config, runs, log, (job, slot, run) => cluster?.once.takeTurn(job, slot, run) ?? run());
    }),
  ];
  if (truthy(opts.get('engines'))) {
    services.push(await (await import('../tree/extensions/supervised/engines.js')).masterEngines({ opts, log }));
  }
  if (opts.get('presence_events')) {
    services.push(presenceEvents(presence, bus, opts.get('loop_interval') * 1000, () => cluster?.leads ?? true));
  }
  if (opts.get('fileserver_events') && opts.get('fileserver_backend').includes('roots')) {
    services.push(async (signal) => (await import('./roots-events.js')).announceRoots(config, log, bus, signal));
  }
  return services;
}

/** Runs the first service that `load` gives, for this config or a reloaded one. That service follows later reloads itself. */
async function onceConfigured(
  config: LiveConfig,
  load: (opts: Opts) => Promise<Service | undefined>,
): Promise<Service> {
  let service = await load(config.opts);
  if (service) return service;
  return async (signal) => {
    await new Promise<void>((start) => {
      onAbort(signal, start);
      config.follow(async (next) => {
        const loaded = service ?? (await load(next));
        return () => {
          service = loaded;
          if (loaded) start();
        };
      });
    });
    await service?.(signal);
  };
}
