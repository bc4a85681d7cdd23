import { ArgumentError } from '../../core/errors.js';
import type { SdbDriver } from './drivers.js';

function variable(name: string): string | null {
  return (Object.hasOwn(process.env, name) ? process.env[name] : undefined) ?? null;
}

export const envDriver: SdbDriver = {
  get: (_ctx, { key }) => variable(key),
  // As in Salt, a variable that is set keeps its value.
  set(_ctx, { key }, value): string | null {
    if (typeof value !== 'string' || value.includes('\0') || /[=\0]/.test(key)) {
      throw new ArgumentError("An environment variable's value must be text, and its name must hold no '='.");
    }
    process.env[key] = variable(key) ?? value;
    return variable(key);
  },
};
