import { dirname } from 'node:path';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Dict, truthy } from '../../value/value.js';
import { isDirectory } from '../files/inspect.js';
import type { FileAccess } from '../files/replace-file.js';
import { readTextFile } from '../files/text-file.js';
import type { Settings } from './settings.js';

/** Config that is ready to be written. `lines` is what reading it back will give. */
export interface Draft {
  readonly lines: string[];
  write(ctx: Context): Promise<void>;
}

export interface StaticRoute {
  readonly name: string | undefined;
  /** An address, perhaps with a netmask after a slash. */
  readonly destination: string;
  readonly gateway: string | undefined;
  readonly metric: string | undefined;
}

/** The files from which one family of systems sets up its network. */
export interface NetworkConfig {
  readInterface(name: string): string[];
  draftInterface(name: string, type: string, enabled: boolean, settings: Settings): Draft;
  /** The bonding module's options, where they have a file of their own. */
  readonly bond?: { read(name: string): string[]; draft(name: string, settings: Settings): Draft };
  readRoutes(name: string): string[];
  draftRoutes(name: string, routes: readonly StaticRoute[]): Draft;
  readSystem(): string[];
  draftSystem(settings: Settings): Draft;
  /** The service whose restart applies the files. */
  service(grains: Dict): string;
}

/** A missing folder means that nothing would read the file, so it is not made. */
export async function writeConfig(path: string, text: string, access?: FileAccess): Promise<void> {
  if (!isDirectory(dirname(path))) throw new CommandError(`${path} cannot be written. ${dirname(path)} does not exist`);
  const file = readTextFile(path);
  if (!file.exists || file.text !== text) await file.save(text, access);
}

export async function installIfMissing(ctx: Context, name: string | undefined): Promise<void> {
  if (name && !truthy(await ctx.call('pkg.version', [name]))) await ctx.call('pkg.install', [name]);
}

/** Replaces the lines that match with one line, or adds it at the end. */
export function withLine(text: string, pattern: RegExp, line: string): string {
  const lines = text.split('\n').filter((each, at, all) => each !== '' || at < all.length - 1);
  const at = lines.findIndex((each) => pattern.test(each));
  const others = lines.filter((each) => !pattern.test(each));
  others.splice(at < 0 ? others.length : at, 0, line);
  return `${others.join('\n')}\n`;
}
