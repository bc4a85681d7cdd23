import { setTimeout as sleep } from 'node:timers/promises';
import type { Opts } from '../config/opts.js';
import type { Awaitable } from '../core/awaitable.js';
import { isAbort, type Service } from '../core/lifecycle.js';
import type { Logger } from '../core/logger.js';
import type { Store } from '../store/tables/store.js';
import type { JobService } from './jobs/service.js';
import type { Presence } from './presence/presence.js';

const REPEAT_MS = 1000;
const UPKEEP_MS = 10_000;
const REFRESH_MS = 300_000;

/** The master's periodic tasks. One that fails, as on a full disk, is logged and tried again. */
export function upkeepServices(opts: Opts, log: Logger, store: Store, presence: Presence, jobs: JobService): Service[] {
  function every(periodMs: number, what: string, task: (signal: AbortSignal) => Awaitable<void>): Service {
    return async (signal) => {
      for (;;) {
        await sleep(periodMs, undefined, { signal });
        try {
          await task(signal);
        } catch (error) {
          if (!isAbort(error, signal)) log.error(`${what} failed.`, error);
        }
      }
    };
  }

  async function prune(): Promise<void> {
    const maxBytes = opts.get('job_cache_max_size') * 1024 * 1024;
    const now = Date.now();
    await jobs.waiting.dropExpired(now);
    await store.prune({ keepSeconds: opts.get('keep_jobs_seconds'), maxBytes }, now);
    jobs.returns.forgetJobs();
  }

  return [
    every(REPEAT_MS, 'Publishing again', () => jobs.deliveries.repeatForUnseen()),
    every(UPKEEP_MS, 'Checking waiting jobs', (signal) => jobs.waiting.unblock(signal)),
    every(UPKEEP_MS, 'Pruning the store', prune),
    every(UPKEEP_MS, 'Recording presence', () => presence.save()),
    every(REFRESH_MS, 'Recording presence', () => presence.refresh()),
  ];
}
