import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { runTool, safe, toolFailure, tryTool } from '../../system/command/tool.js';
import { requireReadable } from '../../system/files/block-devices.js';
import { str } from '../../value/repr.js';
import { Dict, dict } from '../../value/value.js';

export const raidParams = {
  name: safe.word('The array, such as `/dev/md0`'),
  level: safe.word('The RAID level'),
  devices: safe.list(safe.operand('Its devices. `missing` holds the place of one'), ','),
  metadata: safe.word("The version of the array's superblocks").default('default'),
  kwargs: p.extra('Long options of `mdadm`, such as `chunk: 256`. True gives one that takes no value'),
};

/** The running arrays, each as the line of `mdadm.conf` that would describe it. */
export async function scan(ctx: Context): Promise<string[]> {
  return (await runTool(ctx, ['mdadm', '--detail', '--scan'])).match(/^\S*ARRAY .*/gm) ?? [];
}

export function arrayOn(line: string): string | undefined {
  return /^\S*ARRAY\s+(\S+)/.exec(line)?.[1];
}

/** The running arrays, by their device. */
export async function listArrays(ctx: Context): Promise<Dict> {
  const arrays = new Dict();
  for (const line of await scan(ctx)) {
    const [device = '', tags] = [arrayOn(line), line.matchAll(/ (\w+)=(\S*)/g)];
    arrays.set(
      device,
      dict({ device }).update(Array.from(tags, ([, key = '', value = '']) => [key.toLowerCase(), value])),
    );
  }
  return arrays;
}

/** What a device's superblock says, or nothing if it has none. A failed look is an error, as a blank device is written over. */
export async function examine(ctx: Context, device: string): Promise<Dict> {
  const result = await tryTool(ctx, ['mdadm', '--examine', '--export', device]);
  const { retcode, stdout, stderr } = result;
  if (retcode !== 0 && !stderr.includes('No md superblock detected')) throw toolFailure('mdadm', result);
  if (!/^MD_UUID=/m.test(stdout)) await requireReadable(ctx, device);
  return new Dict(Array.from(stdout.matchAll(/^(\w+)=(.*)$/gm), ([, key = '', value = '']) => [key, value]));
}

/** A value is joined to its option, since `mdadm` would take a separate one for a device where a value is optional. */
function optionWords(options: Dict): string[] {
  return Array.from(options).flatMap(([key, value]) => {
    if (!/^[a-z][a-z-]*$/.test(str(key))) throw new ArgumentError(`'${str(key)}' is not an option of mdadm.`);
    if (value === false || value === null) return [];
    return value === true ? `--${str(key)}` : `--${str(key)}=${str(value)}`;
  });
}

export function createCommand(
  name: string,
  level: string,
  devices: string[],
  metadata: string,
  options: Dict,
): string[] {
  const active = devices.length - Number(str(options.get('spare-devices') ?? 0));
  return [
    'mdadm',
    '-C',
    name,
    '-R',
    '-v',
    '-l',
    level,
    ...optionWords(options),
    '-e',
    metadata,
    '-n',
    String(active),
    ...devices,
  ];
}

export function assembleCommand(name: string, devices: readonly string[], options: Dict): string[] {
  return ['mdadm', '-A', name, '-v', ...optionWords(options), ...devices];
}
