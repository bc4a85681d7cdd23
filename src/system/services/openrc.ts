import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { runTool, tryTool } from '../command/tool.js';
import { isLink, namesIn } from '../files/inspect.js';
import type { InitSystem } from './init-system.js';

const RUNLEVELS = '/etc/runlevels';
/** The exit status of `status` for a service whose daemon has died. */
const CRASHED = 32;

function runlevelsOf(name: string): string[] {
  return namesIn(RUNLEVELS).filter((level) => isLink(`${RUNLEVELS}/${level}/${name}`));
}

async function exitStatus(ctx: Context, ...args: string[]): Promise<number> {
  return (await tryTool(ctx, ['rc-service', ...args])).retcode;
}

export const openrc: InitSystem = {
  runlevelsOf,
  async list(ctx, filter): Promise<string[]> {
    const kept: string[] = [];
    for (const name of (await runTool(ctx, ['rc-service', '--list'])).split('\n').filter(Boolean)) {
      const isOn = filter === 'running' ? await openrc.isRunning(ctx, name, null) : runlevelsOf(name).length > 0;
      if (filter === 'all' || isOn === (filter !== 'disabled')) kept.push(name);
    }
    return kept;
  },
  isAvailable: async (ctx, name) => (await exitStatus(ctx, '--exists', name)) === 0,
  async isRunning(ctx, name, signature): Promise<boolean> {
    if (signature) return (await ctx.call('status.pid', [signature])) !== '';
    return (await exitStatus(ctx, name, 'status')) === 0;
  },
  async isEnabled(_ctx, name, runlevels = []): Promise<boolean> {
    const have = runlevelsOf(name);
    return have.length > 0 && runlevels.every((level) => have.includes(level));
  },
  async setEnabled(ctx, name, enabled, runlevels = []): Promise<void> {
    const have = runlevelsOf(name);
    // Given no runlevel, rc-update would take the current one, which during a boot is not yet `default`.
    const wanted = enabled && runlevels.length === 0 ? (have.length > 0 ? have : ['default']) : runlevels;
    const added = enabled ? wanted.filter((level) => !have.includes(level)) : [];
    const removed = have.filter((level) => wanted.length === 0 || wanted.includes(level) !== enabled);
    if (added.length > 0) await runTool(ctx, ['rc-update', 'add', name, ...added]);
    if (removed.length > 0) await runTool(ctx, ['rc-update', 'delete', name, ...removed]);
  },
  async act(ctx, name, action): Promise<void> {
    if (!(await openrc.isAvailable(ctx, name))) throw new CommandError(`The named service ${name} is not available`);
    // OpenRC takes a crashed service for started, and would do nothing.
    if (action === 'start' && (await exitStatus(ctx, name, 'status')) === CRASHED) await exitStatus(ctx, name, 'zap');
    if (action === 'force-reload' && (await exitStatus(ctx, name, 'reload')) === 0) return;
    await runTool(ctx, ['rc-service', name, action === 'force-reload' ? 'restart' : action]);
  },
};
