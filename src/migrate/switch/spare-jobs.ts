import { constants } from 'node:os';
import type { Opts } from '../../config/opts.js';
import { familyOf, sendSignal } from '../../core/live-process.js';
import { SaltRuns } from '../../tree/state/salt-runs.js';

/**
 * Kills Salt's minion if it has jobs, and leaves them running. Asked to stop, Salt 3008 would end them. Their results
 * go to the event bus, from where the next daemon of either product sends them on.
 */
export function spareJobs(opts: Opts, daemonPid: number): void {
  // Such jobs are threads of the daemon.
  if (daemonPid === 0 || opts.data.get('multiprocessing') === false) return;
  const spared = new Set(new SaltRuns(opts).jobs().flatMap(({ pid }) => familyOf(pid)));
  const family = familyOf(daemonPid);
  if (!family.some((pid) => spared.has(pid))) return;
  for (const pid of family) if (!spared.has(pid)) sendSignal(pid, constants.signals.SIGKILL);
}
