import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { jobFolder } from '../config/job-folder.js';
import type { Host } from '../runtime/local.js';
import { Dict } from '../value/value.js';
import { Journal } from './jobs/journal.js';
import { Outbox } from './jobs/outbox.js';
import { ResultFiles } from './jobs/result-files.js';
import { RunningJobs } from './jobs/running.js';
import { Channel } from './link/channel.js';
import { loadIdentity } from './link/identity.js';
import { configuredMasters } from './link/masters.js';

const POLL_MS = 200;
/** Results that no master takes for this long after the last job stay in the outbox. */
const PATIENCE_MS = 3_600_000;

/** Sends the results of the jobs that outlived the daemon, where no other of ours will follow it. */
export async function sendLeftResults({ opts, log, signal }: Host): Promise<void> {
  if (!existsSync(jobFolder(opts))) return;
  const [running, files] = [new RunningJobs(opts, log), new ResultFiles(opts)];
  const [identity, masters] = [await loadIdentity(opts), configuredMasters(opts)];
  const journal = await Journal.open(opts, log);
  const outbox = await Outbox.open(opts, log, (jid) => journal.finish(jid));
  const channels = masters.map((master) => new Channel({ opts, identity, master, grains: () => new Dict() }));
  for (const channel of channels) {
    const serves = (name: string): boolean => name === channel.master.name || !masters.some((one) => one.name === name);
    outbox.attach({ serves, channel, onMore: () => {} });
  }
  try {
    for (let busyAt = performance.now(); performance.now() - busyAt < PATIENCE_MS; ) {
      // A job writes its result before it ends, so the jobs are looked at first.
      const isBusy = running.list().length > 0;
      for (const jid of await files.list()) if (!outbox.has(jid)) await outbox.collect(jid);
      if (isBusy) busyAt = performance.now();
      else if (outbox.count === 0) return;
      await sleep(POLL_MS, undefined, { signal });
    }
  } finally {
    for (const channel of channels) channel.close();
    await outbox.close();
    await journal.close();
  }
}
