import type { LogSettings } from '../core/log.js';
import type { Opts } from './opts.js';

export function logSettings(opts: Opts): LogSettings {
  const consoleLevel = opts.str('log_level');
  const path = opts.optionalStr('log_file');
  return {
    consoleLevel,
    file: path === undefined ? undefined : { path, level: opts.optionalStr('log_level_logfile') ?? consoleLevel },
    json: opts.str('log_format') === 'json',
  };
}
