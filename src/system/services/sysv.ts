import { CommandError } from '../../core/errors.js';
import { runTool, tryTool } from '../command/tool.js';
import { namesIn } from '../files/inspect.js';
import { isExecutable, which } from '../which.js';
import type { InitSystem } from './init-system.js';

const SCRIPTS = '/etc/init.d';
const BOOT_RUNLEVELS = ['S', '2', '3', '4', '5'];

function hasInitScript(name: string): boolean {
  return isExecutable(`${SCRIPTS}/${name}`);
}

/** `service` gives the script a clean environment, as it would have at boot. */
function scriptCommand(name: string, action: string): string[] {
  return which('service') ? ['service', name, action] : [`${SCRIPTS}/${name}`, action];
}

export const sysv: InitSystem = {
  async list(ctx, filter): Promise<string[]> {
    const kept: string[] = [];
    for (const name of namesIn(SCRIPTS).filter(hasInitScript)) {
      const isOn = await (filter === 'running' ? sysv.isRunning(ctx, name, null) : sysv.isEnabled(ctx, name));
      if (filter === 'all' || isOn === (filter !== 'disabled')) kept.push(name);
    }
    return kept;
  },
  isAvailable: async (_ctx, name) => hasInitScript(name),
  async isRunning(ctx, name, signature): Promise<boolean> {
    if (signature) return (await ctx.call('status.pid', [signature])) !== '';
    return hasInitScript(name) && (await tryTool(ctx, scriptCommand(name, 'status'))).retcode === 0;
  },
  isEnabled: async (_ctx, name) =>
    BOOT_RUNLEVELS.flatMap((level) => namesIn(`/etc/rc${level}.d`)).some(
      (link) => /^S\d\d(.*)/.exec(link)?.[1] === name,
    ),
  async setEnabled(ctx, name, enabled): Promise<void> {
    if (which('update-rc.d')) {
      await runTool(ctx, ['update-rc.d', name, 'defaults']);
      await runTool(ctx, ['update-rc.d', name, enabled ? 'enable' : 'disable']);
    } else if (which('chkconfig')) {
      await runTool(ctx, ['chkconfig', '--add', name]);
      await runTool(ctx, ['chkconfig', name, enabled ? 'on' : 'off']);
    } else throw new CommandError("Neither 'update-rc.d' nor 'chkconfig' can be found");
  },
  async act(ctx, name, action): Promise<void> {
    if (!hasInitScript(name)) throw new CommandError(`The named service ${name} is not available`);
    await runTool(ctx, scriptCommand(name, action));
  },
};
