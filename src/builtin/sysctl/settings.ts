import { writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { CommandError, messageOf } from '../../core/errors.js';
import { safe, textWithout } from '../../system/command/tool.js';
import { fileParam } from '../../system/files/arguments.js';
import { isFile } from '../../system/files/inspect.js';
import { joinLines, storedLines } from '../../system/files/lines.js';
import { makeFolders } from '../../system/files/permissions.js';
import { readTextFile } from '../../system/files/text-file.js';
import { HostFiles } from '../../system/host-files.js';
import { isSystemdRunning } from '../../system/services/registry.js';

export const sysctlParams = {
  name: textWithout('The setting', /^(?!\w)|[./]{2}|[\s=\0]/, 'be the name of a kernel setting, such as vm.swappiness'),
  value: safe.line('Its value'),
  config: fileParam.path('The file that sets it at boot').optional(),
};

export function defaultSysctlConfig(): string {
  return isSystemdRunning() ? '/etc/sysctl.d/99-salt.conf' : '/etc/sysctl.conf';
}

/** In a dotted name, a slash stands for a dot within one part, as in `net.ipv4.conf.eth0/10.forwarding`. */
function pathOf(name: string): string {
  return `/proc/sys/${/^[^.]*\//.test(name) ? name : name.replace(/[./]/g, (mark) => (mark === '.' ? '/' : '.'))}`;
}

/** The kernel separates several numbers with tabs, whatever it was given. */
export function isSameSetting(a: string | undefined, b: string): boolean {
  return a?.trim().replace(/\s+/g, ' ') === b.trim().replace(/\s+/g, ' ');
}

/** The value is undefined if the kernel has no such setting. */
export function kernelValue(name: string): string | undefined {
  return isFile(pathOf(name)) ? new HostFiles().text(pathOf(name)) : undefined;
}

export function assignKernelValue(name: string, value: string): void {
  if (!isFile(pathOf(name))) throw new CommandError(`sysctl ${name} does not exist`);
  try {
    writeFileSync(pathOf(name), `${value}\n`);
  } catch (error) {
    throw new CommandError(`The kernel did not take this value of ${name}: ${messageOf(error)}`);
  }
}

function settingIn(line: string): [name: string, value: string] | undefined {
  const equals = line.indexOf('=');
  return equals < 0 || /^\s*[#;]/.test(line)
    ? undefined
    : [line.slice(0, equals).trim(), line.slice(equals + 1).trim()];
}

export function settingsIn(text: string): Map<string, string> {
  return new Map(
    storedLines(text)
      .map(settingIn)
      .filter((setting) => setting !== undefined),
  );
}

/** The result says whether anything changed. A value that the kernel refuses is not written to the file. */
export async function persistKernelValue(name: string, value: string, config: string): Promise<boolean> {
  const file = readTextFile(config);
  const saved = settingsIn(file.text).get(name);
  const isLive = isSameSetting(kernelValue(name), value);
  if (!isLive) assignKernelValue(name, value);
  if (isSameSetting(saved, value)) return !isLive;
  const lines = file.exists ? storedLines(file.text) : ['#', '# Kernel sysctl configuration', '#'];
  const line = `${name} = ${value}`;
  makeFolders(dirname(config));
  await file.save(
    joinLines(saved === undefined ? [...lines, line] : lines.map((old) => (settingIn(old)?.[0] === name ? line : old))),
  );
  return true;
}
