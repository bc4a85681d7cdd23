import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { option, runTool, safe, textWithout } from '../../system/command/tool.js';
import { str } from '../../value/repr.js';
import { Dict } from '../../value/value.js';

export const BLKID_FOUND_NOTHING = 2;

export const device = safe.operand('The device');

export const formatParams = {
  fs_type: textWithout('The type of file system', /^(?!\w[\w.-]*$)/, 'be a type such as ext4').default('ext4'),
  inode_size: p.int('For ext2 to ext4, the bytes of space for each inode; for XFS, the size of one').optional(),
  lazy_itable_init: p.any('For ext2 to ext4, whether the inode tables are filled in later').default(null),
  fat: p.int('For FAT, the bits in an entry: 12, 16 or 32').optional(),
  force: p.bool('Go on where `mkfs` would refuse').default(false),
};

export const tuneParams = {
  'read-ahead': p.int('The sectors that are read ahead').optional(),
  'filesystem-read-ahead': p.int('The sectors that a file system reads ahead').optional(),
  'read-only': p.bool('Whether the device is read-only').optional(),
  'read-write': p.bool('Whether the device can be written').optional(),
};

const READINGS =
  'getro getsz getss getpbsz getiomin getioopt getalignoff getmaxsect getsize getsize64 getra getfra'.split(' ');

/** One thing to tune: its argument, what `blockdev` calls it and is to say of it, and the options that set it. */
interface Setting {
  readonly name: keyof typeof tuneParams;
  readonly reading: string;
  readonly wanted: string;
  readonly options: readonly string[];
}

export function settingsOf(a: Args<typeof tuneParams>): Setting[] {
  if (a['read-only'] !== null && a['read-only'] === a['read-write'])
    throw new ArgumentError("The arguments 'read-only' and 'read-write' contradict each other.");
  return (Object.keys(tuneParams) as Setting['name'][]).flatMap((name): Setting[] => {
    const value = a[name];
    if (value === null) return [];
    if (typeof value === 'number') {
      const short = name === 'read-ahead' ? 'ra' : 'fra';
      return [{ name, reading: `get${short}`, wanted: String(value), options: option(`--set${short}`, value) }];
    }
    const isReadOnly = value === (name === 'read-only');
    return [{ name, reading: 'getro', wanted: isReadOnly ? '1' : '0', options: [isReadOnly ? '--setro' : '--setrw'] }];
  });
}

export async function readDevice(ctx: Context, path: string, asked: readonly string[]): Promise<Dict> {
  const names = asked.length > 0 ? asked : READINGS;
  const lines = (await runTool(ctx, ['blockdev', ...names.map((name) => `--${name}`), path])).split('\n');
  return new Dict(names.map((name, at) => [name, lines[at] ?? '']));
}

function formatOptions({ fs_type, inode_size, lazy_itable_init, fat, force }: Args<typeof formatParams>): string[] {
  if (fs_type.endsWith('fat')) return option('-F', fat);
  if (fs_type.startsWith('ext')) {
    const lazy = typeof lazy_itable_init === 'boolean' ? Number(lazy_itable_init) : lazy_itable_init;
    const extended = lazy === null ? [] : ['-E', `lazy_itable_init=${str(lazy)}`];
    return [...option('-i', inode_size), ...extended, ...(force ? ['-F'] : [])];
  }
  const size = fs_type === 'xfs' && inode_size !== null ? ['-i', `size=${inode_size}`] : [];
  return [...size, ...(force && ['xfs', 'btrfs'].includes(fs_type) ? ['-f'] : [])];
}

async function succeeds(ctx: Context, words: readonly string[]): Promise<true> {
  await runTool(ctx, words);
  return true;
}

/** The functions of `disk` that work on one block device. */
export const deviceFunctions: FunctionTable = {
  dump: defineFunction({
    summary: "Give a block device's sizes and settings.",
    params: { device, args: safe.list(p.oneOf('Only these', READINGS)).default(null) },
    run: (a, ctx) => readDevice(ctx, a.device, a.args),
  }),
  tune: defineFunction({
    summary: "Change a block device's settings until the next boot, and give their new values.",
    params: { device, ...tuneParams },
    examples: ["salt '*' disk.tune /dev/sdb read-ahead=1024"],
    run: async (a, ctx) => {
      const settings = settingsOf(a);
      if (settings.length > 0) await runTool(ctx, ['blockdev', ...settings.flatMap((one) => one.options), a.device]);
      const readings = settings.map(({ reading }) => reading);
      return readDevice(ctx, a.device, readings);
    },
  }),
  format: defineFunction({
    summary: 'Make a new file system on a device, in place of what it holds.',
    params: { device, ...formatParams },
    run: (a, ctx) => succeeds(ctx, [`mkfs.${a.fs_type}`, ...formatOptions(a), a.device]),
  }),
  wipe: defineFunction({
    summary: "Erase the signatures of a device's file system, array or partition table.",
    params: { device },
    run: (a, ctx) => succeeds(ctx, ['wipefs', '--all', a.device]),
  }),
  resize2fs: defineFunction({
    summary: 'Grow an ext2, ext3 or ext4 file system to fill its device.',
    params: { device },
    run: (a, ctx) => succeeds(ctx, ['resize2fs', a.device]),
  }),
};
