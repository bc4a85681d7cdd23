import { access } from 'node:fs/promises';
import { Opts } from '../../config/opts.js';
import { IdleShrinker } from '../../core/idle-shrink.js';
import { serveTasks } from '../../core/serve-tasks.js';
import { unpack } from '../../protocol/codec.js';
import type { Dict } from '../../value/value.js';
import { type JobAssignment, JobExecutor, type JobProcessTask } from './job-process.js';

function serveDaemon(): void {
  serveTasks(
    async (packedOpts: Uint8Array) => {
      const executor = await JobExecutor.open(Opts.fromValue(unpack(packedOpts)));
      const shrinker = new IdleShrinker();
      return async (task: JobProcessTask) => {
        // The threads that do the work on files can all be stuck while this one is not.
        if ('ping' in task) return access('/');
        return 'end' in task ? executor.end(task.end, task.signal) : shrinker.during(executor.run(task));
      };
    },
    { outlivesOwner: true },
  );
}

/**
 * Until it is restarted after an upgrade, an earlier release's daemon starts this program and sends it bare
 * assignments that begin with the options. The job that restarts that daemon is one of them.
 */
function serveEarlierDaemon(): void {
  let executor: JobExecutor | undefined;
  let job: Promise<unknown> | undefined;
  const run = async (assignment: JobAssignment): Promise<void> => {
    const [settings] = unpack(assignment.data) as [Dict];
    executor ??= await JobExecutor.open(new Opts('minion', settings));
    process.send?.({ kind: 'done', ...(await executor.run(assignment)) }, undefined, undefined, () => {});
  };
  process.on('message', (assignment: JobAssignment) => {
    job = run(assignment).catch(() => process.exit(1));
  });
  process.on('disconnect', () => job?.then(() => process.exit()));
}

process.once('message', (first: object) => {
  if ('setup' in first) serveDaemon();
  else serveEarlierDaemon();
  process.emit('message', first, undefined);
});
