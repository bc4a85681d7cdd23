import { setTimeout as sleep } from 'node:timers/promises';
import { type Service, untilAborted } from '../core/lifecycle.js';
import type { ScheduledJob } from '../schedule/entry.js';
import { dict, truthy } from '../value/value.js';
import type { MasterCore } from './auth/core.js';
import type { JobService } from './job-service.js';
import { administratorAs } from './jobs/caller.js';

const PRESENCE_CHECK_MS = 1000;

export interface AutomationParts extends Pick<MasterCore, 'opts' | 'log' | 'bus'> {
  readonly jobs: Pick<JobService, 'publisher' | 'runs' | 'present'>;
  /** Every reaction passes here first. True for only one of the masters that ask with a key. */
  readonly claim: (key: string) => Promise<boolean>;
  /** Every turn of a scheduled job passes here, and runs on only one of the masters. */
  readonly takeTurn: (job: ScheduledJob, slot: number | 'start', run: () => Promise<void>) => Promise<void>;
  /** True for one of the masters, which speaks for all. */
  readonly leads: () => boolean;
}

/** What the master does of its own accord. Only what is configured is loaded, and a fault in it stops the start. */
export async function automationServices(parts: AutomationParts): Promise<Service[]> {
  const { opts, log, bus, jobs, claim } = parts;
  const services: Service[] = [];
  if (truthy(opts.get('reactor')))
    services.push(
      await (await import('./reactor/reactor.js')).reactorService({
        opts,
        log,
        bus,
        publisher: jobs.publisher,
        runs: jobs.runs,
        claim,
      }),
    );
  if (opts.get('schedule').size > 0) services.push((signal) => runSchedule(parts, signal));
  if (opts.get('presence_events')) services.push((signal) => announcePresence(parts, signal));
  if (opts.get('fileserver_events') && opts.get('fileserver_backend').includes('roots')) {
    services.push(async (signal) => (await import('./roots-events.js')).announceRoots(parts, signal));
  }
  return services;
}

async function runSchedule({ opts, log, jobs, takeTurn }: AutomationParts, signal: AbortSignal): Promise<void> {
  const { Scheduler } = await import('../schedule/scheduler.js');
  const run = async ({ name, fun, arg }: ScheduledJob): Promise<void> => {
    const { jid, result } = await jobs.runs.start(administratorAs('Scheduler'), { client: 'runner', fun, arg });
    const { success, threw, value } = await result;
    if (!success && !signal.aborted)
      log.error(`The scheduled job '${name}' (${jid}) failed${threw ? `: ${value}` : '.'}`);
  };
  const begun = new Set<string>();
  const scheduler = new Scheduler({
    log,
    run: (job, slot) => {
      // Masters start at different times, so without an interval that turn has no slot that they would agree on.
      const atStart = job.runOnStart && job.interval === undefined && !begun.has(job.name);
      begun.add(job.name);
      return takeTurn(job, atStart ? 'start' : slot, () => run(job));
    },
  });
  scheduler.configure(opts.get('schedule'));
  await untilAborted(signal);
  scheduler.close();
}

async function announcePresence({ opts, bus, jobs, leads }: AutomationParts, signal: AbortSignal): Promise<void> {
  let [before, due] = [new Set<string>(), 0];
  for (;;) {
    await sleep(PRESENCE_CHECK_MS, undefined, { signal });
    const present = new Set(jobs.present());
    const [fresh, lost] = [[...present].filter((id) => !before.has(id)), [...before].filter((id) => !present.has(id))];
    const changed = fresh.length + lost.length > 0;
    before = present;
    if (!leads()) continue;
    if (changed) bus.fire('salt/presence/change', dict({ new: fresh, lost }));
    if (!changed && performance.now() < due) continue;
    due = performance.now() + opts.get('loop_interval') * 1000;
    bus.fire('salt/presence/present', dict({ present: [...present] }));
  }
}
