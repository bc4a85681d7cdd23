import type { LogSettings } from '../core/log.js';
import type { Opts } from './opts.js';

export function logSettings(opts: Opts): LogSettings {
  const consoleLevel = opts.get('log_level');
  const path = opts.get('log_file');
  return {
    consoleLevel,
    file: path === undefined ? undefined : { path, level: opts.get('log_level_logfile') ?? consoleLevel },
    json: opts.get('log_format') === 'json',
  };
}
