import { ArgumentError, CommandError } from '../core/errors.js';
import { runProgram } from '../core/process.js';
import type { Context } from '../plugin/context.js';
import { defineFunction, type FunctionTable, runningIn } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { option, runTool, safe, toolFailure, tryTool } from '../system/command/tool.js';
import { requireReadable } from '../system/files/block-devices.js';
import { which } from '../system/which.js';
import { Dict, dict } from '../value/value.js';
import { BLKID_FOUND_NOTHING, deviceFunctions } from './blockdev/devices.js';

/** A dead network mount makes `df` hang. */
const DF_TIMEOUT_MS = 60_000;

const flags = p.str('Flags for `df`, from a, i, h, H, k, l, P, T and v').optional();

type Row = readonly [filesystem: string, total: string, used: string, free: string, share: string];

/** Each mount point's figures, as `df` prints them. */
async function measure(ctx: Context, given: string, present: (row: Row) => Dict | string): Promise<Dict> {
  const invalid = given.replace(/[aihHklPTv]/g, '');
  if (invalid) throw new ArgumentError(`Invalid flag passed to df: ${invalid}`);
  const options = { env: { LC_ALL: 'C' }, timeoutMs: DF_TIMEOUT_MS, signal: ctx.signal };
  const { stdout, timedOut } = await runProgram([which('df') ?? 'df', `-P${given.replace('T', '')}`], options);
  if (timedOut) throw new CommandError('df did not finish; a network file system may be unreachable');
  const mounts = new Dict();
  for (const line of stdout.toString('utf8').split('\n').slice(1)) {
    const [, filesystem = '', total = '', used = '', free = '', share = '', mount] =
      /^(.+?) +([\d-]\S*) +([\d-]\S*) +([\d-]\S*) +(\d+%|-) +(\/.*)$/.exec(line) ?? [];
    if (mount !== undefined) mounts.set(mount, present([filesystem, total, used, free, share]));
  }
  return mounts;
}

function parseTags(text: string): Dict {
  const tags = text.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g);
  return new Dict(Array.from(tags, ([, name = '', value = '']) => [name, value.replace(/\\(.)/g, '$1')]));
}

const readings: FunctionTable = runningIn('daemon', {
  usage: defineFunction({
    summary: 'Give the space used on each mounted file system.',
    params: { args: flags },
    examples: ["salt '*' disk.usage"],
    run: (a, ctx) =>
      measure(ctx, a.args ?? '', ([filesystem, total, used, available, capacity]) =>
        dict({ filesystem, '1K-blocks': total, used, available, capacity }),
      ),
  }),
  inodeusage: defineFunction({
    summary: 'Give the inodes used on each mounted file system.',
    params: { args: flags },
    run: (a, ctx) =>
      measure(ctx, `i${a.args ?? ''}`, ([filesystem, inodes, used, free, use]) =>
        dict({ inodes, used, free, use, filesystem }),
      ),
  }),
  blkid: defineFunction({
    summary: "Give each block device's UUID, label, type and other tags.",
    params: {
      device: safe.operand('Only this device').optional(),
      token: p.str('Only devices with this tag, such as `TYPE=ext4`').optional(),
    },
    examples: ["{{ salt['disk.blkid']('/dev/sdb1')['/dev/sdb1'].UUID }}"],
    run: async (a, ctx) => {
      const result = await tryTool(ctx, ['blkid', ...(a.device === null ? option('-t', a.token) : [a.device])]);
      if (result.retcode !== 0 && result.retcode !== BLKID_FOUND_NOTHING) throw toolFailure('blkid', result);
      if (a.device !== null && result.stdout === '') await requireReadable(ctx, a.device);
      const rows = result.stdout.matchAll(/^(.+?): (.*)$/gm);
      return new Dict(Array.from(rows, ([, device = '', tags = '']) => [device, parseTags(tags)]));
    },
  }),
  fstype: defineFunction({
    summary: 'Give the type of the file system on a block device, or empty text if it has none.',
    params: { device: safe.operand('The device') },
    run: async (a, ctx) => {
      const type = await runTool(ctx, ['lsblk', '--nodeps', '--noheadings', '--output=FSTYPE', a.device]);
      if (type === '') await requireReadable(ctx, a.device);
      return type;
    },
  }),
  percent: defineFunction({
    summary: 'Give how full each mounted file system is.',
    params: { args: p.str('Only this mount point').optional() },
    run: async (a, ctx) => {
      const shares = await measure(ctx, '', (row) => row[4]);
      const wanted = a.args ? shares.get(a.args) : shares;
      if (wanted === undefined) throw new CommandError(`'${a.args}' is not a mount point`);
      return wanted;
    },
  }),
});

export const functions: FunctionTable = { ...readings, ...deviceFunctions };
