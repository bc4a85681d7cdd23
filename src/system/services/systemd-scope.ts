import type { Context } from '../../plugin/context.js';
import { findSetting, settingSources } from '../../plugin/settings.js';
import { isOn } from '../../plugin/switch-param.js';
import { which } from '../which.js';
import { isSystemdRunning } from './registry.js';

/** The command, moved out of the minion's own unit, so that it survives if it makes systemd restart the minion. */
export function inOwnScope(ctx: Context, words: readonly string[]): readonly string[] {
  const possible = isSystemdRunning() && process.geteuid?.() === 0 && which(words[0] ?? '') !== undefined;
  const wanted = possible && isOn(findSetting(settingSources(ctx), 'systemd.scope') ?? true);
  return wanted ? ['systemd-run', '--scope', '--quiet', '--description=salt-minion job', '--', ...words] : words;
}
