import type { LogLevel } from '../core/logger.js';
import { defineFunction, type FunctionSpec, type FunctionTable, runningIn } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { str } from '../value/repr.js';

function logAt(level: Exclude<LogLevel, 'trace' | 'profile'>): FunctionSpec {
  return defineFunction({
    summary: `Write a message to the log at the ${level} level.`,
    params: { message: p.any('The message') },
    run: (a, ctx) => {
      ctx.log[level](str(a.message));
      return true;
    },
  });
}

export const functions: FunctionTable = runningIn('daemon', {
  debug: logAt('debug'),
  info: logAt('info'),
  warning: logAt('warn'),
  error: logAt('error'),
  critical: logAt('critical'),
  exception: logAt('error'),
});
