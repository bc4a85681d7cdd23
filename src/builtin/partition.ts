import { ArgumentError, CommandError } from '../core/errors.js';
import type { Context } from '../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../plugin/function.js';
import { type Args, Param, type Params, p } from '../plugin/params.js';
import { runTool, safe, textWithout, tryTool } from '../system/command/tool.js';
import { statOf } from '../system/files/inspect.js';
import { bareLines } from '../system/files/lines.js';
import { str } from '../value/repr.js';
import { Dict, dict } from '../value/value.js';

const UNITS = ['s', 'B', 'kB', 'KiB', 'MB', 'MiB', 'GB', 'GiB', 'TB', 'TiB', '%', 'cyl', 'chs', 'compact'];
const DISK_FIELDS = [
  'disk',
  'size',
  'interface',
  'logical sector',
  'physical sector',
  'partition table',
  'model',
  'disk flags',
];
const PARTITION_FIELDS = ['number', 'start', 'end', 'size', 'file system', 'name', 'flags'];

function isBlockDevice(path: string): boolean {
  return statOf(path)?.isBlockDevice() ?? false;
}

const device = new Param('The device', 'path', (value) => {
  const path = safe.operand('').coerce(value);
  if (!isBlockDevice(path)) throw new ArgumentError(`must be a block device, which ${path} is not`);
  return path;
});
// parted reads its arguments as a script, so a space in one would start another command.
const word = (doc: string): Param<string> => textWithout(doc, /^(?!\w[\w+-]*$)/, 'be one word');
const boundary = (doc: string): Param<string> =>
  textWithout(doc, /^(?!-?[\d.]+[A-Za-z%]*$)/, 'be a place such as 1MiB or 100%');
const number = p.int("The partition's number");
const [start, end] = [boundary('Where it starts, such as `1MiB` or `0%`'), boundary('Where it ends')];
const flag = word('The flag, as `parted` names it');
// YAML reads `on` and `off` as booleans.
const state = new Param('`on` or `off`', 'on | off', (value) =>
  p.oneOf('', ['on', 'off']).coerce(typeof value === 'boolean' ? (value ? 'on' : 'off') : value),
);

async function linesFrom(ctx: Context, words: readonly string[]): Promise<string[]> {
  return bareLines(await runTool(ctx, words));
}

function parted(ctx: Context, disk: string, script: readonly (string | number)[]): Promise<string[]> {
  return linesFrom(ctx, ['parted', '--machine', '--script', '--', disk, ...script.map(String)]);
}

/** A function that runs one command of `parted` on a device, and gives the lines that it prints. */
function command<P extends Params>(
  summary: string,
  params: P,
  script: (a: Args<P>) => (string | number)[],
): FunctionSpec {
  return defineFunction({
    summary,
    params: { device, ...params },
    run: (a, ctx) => parted(ctx, a.device as string, script(a as Args<P>)),
  });
}

/** Names the fields of a line that `parted` prints. It escapes a colon within one. */
function named(titles: readonly string[], line: string): Dict {
  const fields = Array.from(line.matchAll(/((?:\\.|[^\\:])*)(?::|;$)/g), ([, text = '']) =>
    text.replace(/\\(.)/g, '$1'),
  );
  return new Dict(titles.slice(0, fields.length).map((title, at) => [title, fields[at] ?? '']));
}

const mkpart = command(
  'Add a partition. It gets no file system.',
  {
    part_type: word('`primary`, `logical` or `extended`. On a GPT disk this is its name'),
    fs_type: word('The type of file system that it is meant for').optional(),
    start,
    end,
  },
  (a) => ['mkpart', a.part_type, ...(a.fs_type ? [a.fs_type] : []), a.start, a.end],
);

export const functions: FunctionTable = {
  list: defineFunction({
    summary: 'Describe a disk and its partitions.',
    params: { device, unit: p.oneOf('The unit of places and sizes', UNITS).optional() },
    examples: ["salt '*' partition.list /dev/sdb unit=MiB"],
    run: async (a, ctx) => {
      const script = [...(a.unit ? ['unit', a.unit] : []), 'print'];
      const { stdout, stderr } = await tryTool(ctx, ['parted', '--machine', '--script', a.device, ...script]);
      // A disk with no partition table is described too, though parted then fails.
      const [, disk, ...rows] = bareLines(stdout);
      if (disk === undefined) throw new CommandError(stderr);
      const titles = PARTITION_FIELDS.filter((title) => title !== 'size' || a.unit !== 'chs');
      const partitions = rows.map((row) => named(titles, row));
      return dict({
        info: named(DISK_FIELDS, disk),
        partitions: new Dict(partitions.map((fields) => [fields.get('number') ?? '', fields])),
      });
    },
  }),
  exists: defineFunction({
    summary: 'Say whether a path is a block device.',
    params: { device: p.str('The path').default('') },
    run: (a) => isBlockDevice(a.device),
  }),
  get_block_device: defineFunction({
    summary: 'List the names of the disks, without RAM disks, loop devices and optical drives.',
    params: {},
    run: (_, ctx) => linesFrom(ctx, ['lsblk', '--noheadings', '--nodeps', '--output=KNAME', '--exclude=1,7,11']),
  }),
  probe: defineFunction({
    summary: 'Have the kernel read partition tables again.',
    params: { devices: p.rest('The disks; by default, all') },
    run: (a, ctx) => linesFrom(ctx, ['partprobe', ...a.devices.map((each) => device.coerce(each))]),
  }),
  mklabel: command(
    'Give a disk a new, empty partition table.',
    { label_type: word('Its type, such as `gpt` or `msdos`') },
    (a) => ['mklabel', a.label_type],
  ),
  mkpart: { ...mkpart, examples: ["salt '*' partition.mkpart /dev/sdb primary start=0% end=100%"] },
  mkpartfs: { ...mkpart, summary: 'An older name for `partition.mkpart`.' },
  rm: command('Remove a partition.', { minor: number }, (a) => ['rm', a.minor]),
  name: command(
    'Name a partition of a GPT disk.',
    { partition: number, name: textWithout('The name', /[^\w -]/, "have only letters, digits, spaces, '_' and '-'") },
    (a) => ['name', a.partition, `'${a.name}'`],
  ),
  set: command("Set or clear a partition's flag.", { minor: number, flag, state }, (a) => [
    'set',
    a.minor,
    a.flag,
    a.state,
  ]),
  toggle: command("Invert a partition's flag.", { partition: number, flag }, (a) => ['toggle', a.partition, a.flag]),
  disk_set: command("Set or clear a disk's flag.", { flag, state }, (a) => ['disk_set', a.flag, a.state]),
  disk_toggle: command("Invert a disk's flag.", { flag }, (a) => ['disk_toggle', a.flag]),
  rescue: command('Look for a lost partition near these places, and restore it.', { start, end }, (a) => [
    'rescue',
    a.start,
    a.end,
  ]),
  align_check: defineFunction({
    summary: 'Say whether a partition is aligned.',
    params: { device, part_type: p.oneOf('The alignment', ['minimal', 'optimal']), partition: number },
    // With --script, parted would answer only by its exit status.
    run: (a, ctx) => linesFrom(ctx, ['parted', '--machine', a.device, 'align-check', a.part_type, str(a.partition)]),
  }),
  mkfs: defineFunction({
    summary: 'Make a file system or swap space on a partition, in place of what it holds.',
    params: { device, fs_type: word('The type, such as `ext4` or `linux-swap`') },
    run: (a, ctx) => {
      const [, bits] = /^fat(16|32)$/.exec(a.fs_type) ?? [];
      const program = a.fs_type === 'linux-swap' ? 'mkswap' : `mkfs.${a.fs_type.toLowerCase()}`;
      return linesFrom(ctx, [...(bits ? ['mkfs.fat', '-F', bits] : [program]), a.device]);
    },
  }),
  get_id: defineFunction({
    summary: "Give a partition's type, as a code or a GUID.",
    params: { device, minor: number },
    run: async (a, ctx) => [(await runTool(ctx, ['sfdisk', '--part-type', a.device, str(a.minor)])).trim()],
  }),
  set_id: defineFunction({
    summary: "Change a partition's type.",
    params: { device, minor: number, system_id: word('A code from `partition.system_types`, or a GUID') },
    run: (a, ctx) => linesFrom(ctx, ['sfdisk', '--quiet', '--part-type', a.device, str(a.minor), a.system_id]),
  }),
  system_types: defineFunction({
    summary: "List the codes of an MS-DOS table's partition types, each with the first word of its name.",
    params: {},
    run: async (_, ctx) => {
      const rows = (await runTool(ctx, ['sfdisk', '--list-types'])).matchAll(/^ *([\da-f]+) +(\S+)/gm);
      return new Dict(Array.from(rows, ([, code = '', title = '']) => [code, title]));
    },
  }),
};
