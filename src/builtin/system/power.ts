import { startDetached } from '../../core/process.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { runTool, safe } from '../../system/command/tool.js';
import { which } from '../../system/which.js';

/**
 * Waits for process $0 to end, gives the daemon a moment to send the result, and runs the command. It ignores the
 * signals with which a session or a unit that has run `salt-call` is cleared away.
 */
const AFTER_THE_JOB = `trap '' HUP TERM
while kill -0 "$0"; do sleep 1; done
sleep 2
said=$("$@" 2>&1) || logger -t salt-minion -p daemon.err "$* failed: $said"`;

/**
 * Runs a command that takes the machine down, once the job has ended and its result is on disk. A job process that
 * has left a child is not reused, so it ends then, as `salt-call` does.
 */
async function goDown(ctx: Context, [name = '', ...args]: readonly string[]): Promise<string> {
  const program = which(name);
  const hasOwnProcess = ctx.command === 'salt-call' || ctx.job.published.size > 0;
  // A command that is bound to fail runs now, so that the job can say why.
  if (!hasOwnProcess || program === undefined || process.getuid?.() !== 0) return runTool(ctx, [name, ...args]);
  await startDetached(['/bin/sh', '-c', AFTER_THE_JOB, String(process.pid), program, ...args], { cwd: '/' });
  return '';
}

function stopping(summary: string, program: string): FunctionSpec {
  return defineFunction({ summary, params: {}, run: (_, ctx) => goDown(ctx, [program]) });
}

function shutdown(summary: string, mode: '-r' | '-h'): FunctionSpec {
  return defineFunction({
    summary,
    params: { at_time: safe.word('When to do it instead: in this many minutes, or at `HH:MM`').optional() },
    run: ({ at_time }, ctx) =>
      at_time === null || /^(now|\+?0+|False)$/.test(at_time)
        ? goDown(ctx, ['shutdown', mode, 'now'])
        : runTool(ctx, ['shutdown', mode, at_time]),
  });
}

export const powerFunctions: FunctionTable = {
  reboot: {
    ...shutdown('Reboot the machine once this job has ended and given its result.', '-r'),
    examples: ["salt 'web*' system.reboot", "salt 'web*' system.reboot 5"],
  },
  shutdown: shutdown('Shut the machine down once this job has ended and given its result.', '-h'),
  poweroff: stopping('Switch the machine off once this job has ended and given its result.', 'poweroff'),
  halt: stopping('Halt the machine once this job has ended and given its result.', 'halt'),
  init: defineFunction({
    summary: 'Change the runlevel. Levels 0, 1, 6 and S wait until this job has ended and given its result.',
    params: { runlevel: safe.word('The runlevel') },
    run: ({ runlevel }, ctx) => (/^[016s]$/i.test(runlevel) ? goDown : runTool)(ctx, ['init', runlevel]),
  }),
};
