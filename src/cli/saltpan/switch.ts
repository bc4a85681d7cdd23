import { logSettings } from '../../config/log-settings.js';
import type { Opts } from '../../config/opts.js';
import { openLog } from '../../core/log.js';
import { silentLogger } from '../../core/logger.js';
import { escapeControls } from '../../core/text.js';
import { findInstallation } from '../../migrate/switch/installation.js';
import { Switch } from '../../migrate/switch/switch.js';
import type { Context } from '../../plugin/context.js';
import type { CommonFlag } from '../command/command.js';
import { type CommandLine, UsageError } from '../flags/flags.js';
import { runOnceAsUser } from '../run-as.js';

/** Salt's minions wait a while before they sign in to a master that has restarted. */
const SECONDS = { master: 120, minion: 60 } as const;
const PERCENT = 90;

type SwitchLine = CommandLine<'back' | 'dry-run' | 'force' | 'mend' | 'quorum' | 'timeout' | CommonFlag>;

export async function runSwitch(line: SwitchLine, role: string, signal: AbortSignal): Promise<number> {
  if (role !== 'master' && role !== 'minion') throw new UsageError(`Switch 'master' or 'minion', not '${role}'.`);
  const [seconds, percent] = [line.number('timeout') ?? SECONDS[role], line.number('quorum') ?? PERCENT];
  if (seconds <= 0) throw new UsageError('--timeout takes a number of seconds above 0.');
  if (percent < 0 || percent > 100) throw new UsageError('--quorum takes a percentage, from 0 to 100.');
  if (role === 'minion' && line.has('quorum')) throw new UsageError('--quorum goes only with the master.');
  line.oneOf(['mend', 'dry-run']);
  const action = line.oneOf(['back', 'mend']) ?? 'switch';
  // A job of Salt's inherits this, and what it runs would speak to systemd in the minion's name.
  delete process.env.NOTIFY_SOCKET;
  const say = (text: string): void => void process.stdout.write(`${escapeControls(text)}\n`);
  const [dryRun, force, configFolder] = [line.has('dry-run'), line.has('force'), line.text('config-dir')];
  const contextOf = async (opts: Opts): Promise<Context> =>
    (await import('../../runtime/local.js')).runnerContext({ opts, log: silentLogger, signal });
  const request = { role, action, dryRun, force, seconds, percent, configFolder, say, contextOf } as const;
  const change = new Switch(request, signal);
  try {
    await change.run();
  } finally {
    if (action === 'mend' && role === 'minion' && change.isSaltInPlace) await deliverLastResults(signal);
  }
  return 0;
}

/** The job that went back to Salt ends after the switch does, and Salt's minion will not send its result. */
async function deliverLastResults(signal: AbortSignal): Promise<void> {
  const { opts } = await findInstallation('minion', undefined);
  const { sendLeftResults } = await import('../../minion/left-results.js');
  const log = await openLog({ ...logSettings(opts), file: undefined });
  await runOnceAsUser(opts);
  await sendLeftResults({ opts, log, signal });
}
