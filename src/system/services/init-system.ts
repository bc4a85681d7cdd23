import type { Context } from '../../plugin/context.js';

export type Action = 'start' | 'stop' | 'restart' | 'reload' | 'force-reload';
export type ServiceFilter = 'all' | 'enabled' | 'disabled' | 'running';

/** One way to run services. What changes something throws a CommandError with the program's own words if it fails. */
export interface InitSystem {
  list(ctx: Context, filter: ServiceFilter): Promise<string[]>;
  isAvailable(ctx: Context, name: string): Promise<boolean>;
  isRunning(ctx: Context, name: string, signature: string | null): Promise<boolean>;
  /** Only OpenRC has this, and takes `runlevels` below. */
  runlevelsOf?(name: string): string[];
  isEnabled(ctx: Context, name: string, runlevels?: readonly string[]): Promise<boolean>;
  setEnabled(ctx: Context, name: string, enabled: boolean, runlevels?: readonly string[]): Promise<void>;
  act(ctx: Context, name: string, action: Action, wait: boolean): Promise<void>;
}
