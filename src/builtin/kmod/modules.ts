import { release } from 'node:os';
import { basename, dirname } from 'node:path';
import type { Context } from '../../plugin/context.js';
import { joinLines, storedLines } from '../../system/files/lines.js';
import { makeFolders } from '../../system/files/permissions.js';
import { readTextFile } from '../../system/files/text-file.js';
import { HostFiles } from '../../system/host-files.js';

/** The kernel takes a hyphen in a module's name for an underscore. */
export function kernelName(module: string): string {
  return module.replaceAll('-', '_');
}

export function loadedModules(): string[] {
  return new HostFiles().rows('/proc/modules').map(([name = '']) => name);
}

function modulesIn(index: string): string[] {
  const lines = new HostFiles().lines(`/lib/modules/${release()}/${index}`);
  return lines.map((line) => basename(line.replace(/\.ko.*/, '')));
}

export function builtInModules(): string[] {
  return modulesIn('modules.builtin');
}

export function availableModules(): string[] {
  return [...builtInModules(), ...modulesIn('modules.dep').map(kernelName)].sort();
}

function bootFile({ grains }: Context): string {
  return grains.has('systemd') ? '/etc/modules-load.d/salt_managed.conf' : '/etc/modules';
}

function moduleOn(line: string): string {
  return /^\s*([^\s#;]\S*)/.exec(line)?.[1] ?? '';
}

/** The modules that Salt's own file loads at boot. */
export function persistentModules(ctx: Context): string[] {
  return storedLines(readTextFile(bootFile(ctx)).text)
    .map(moduleOn)
    .filter(Boolean);
}

export function isAmong(modules: readonly string[], module: string): boolean {
  return modules.some((other) => kernelName(other) === kernelName(module));
}

/** The result says whether the file changed. A line that was commented out comes back. */
export async function addPersistent(ctx: Context, module: string): Promise<boolean> {
  if (isAmong(persistentModules(ctx), module)) return false;
  const file = readTextFile(bootFile(ctx));
  const lines = storedLines(file.text);
  const at = lines.findIndex((line) => line.startsWith('#') && line.slice(1).trim() === module);
  lines[at < 0 ? lines.length : at] = module;
  makeFolders(dirname(bootFile(ctx)));
  await file.save(joinLines(lines));
  return true;
}

/** The result says whether the file changed. */
export async function removePersistent(ctx: Context, module: string, comment: boolean): Promise<boolean> {
  if (!isAmong(persistentModules(ctx), module)) return false;
  const file = readTextFile(bootFile(ctx));
  const edit = (line: string): string[] => {
    if (!isAmong([moduleOn(line)], module)) return [line];
    return comment ? [`#${line}`] : [];
  };
  await file.save(joinLines(storedLines(file.text).flatMap(edit)));
  return true;
}
