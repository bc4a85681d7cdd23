import type { Context } from '../../plugin/context.js';
import { Param, p } from '../../plugin/params.js';
import { runTool, safe, textWithout, toolFailure, tryTool } from '../../system/command/tool.js';
import { Dict, type Value } from '../../value/value.js';

/** What each display command's colon-separated fields are called. */
const FIELDS = {
  pv: `Physical Volume Device, Volume Group Name, Physical Volume Size (kB), Internal Physical Volume Number,
    Physical Volume Status, Physical Volume (not) Allocatable, Current Logical Volumes Here, Physical Extent Size (kB),
    Total Physical Extents, Free Physical Extents, Allocated Physical Extents`,
  vg: `Volume Group Name, Volume Group Access, Volume Group Status, Internal Volume Group Number, Maximum Logical Volumes,
    Current Logical Volumes, Open Logical Volumes, Maximum Logical Volume Size, Maximum Physical Volumes,
    Current Physical Volumes, Actual Physical Volumes, Volume Group Size (kB), Physical Extent Size (kB),
    Total Physical Extents, Allocated Physical Extents, Free Physical Extents, UUID`,
  lv: `Logical Volume Name, Volume Group Name, Logical Volume Access, Logical Volume Status, Internal Logical Volume Number,
    Open Logical Volumes, Logical Volume Size, Current Logical Extents Associated, Allocated Logical Extents,
    Allocation Policy, Read Ahead Sectors, Major Device Number, Minor Device Number`,
} as const;

export type VolumeKind = keyof typeof FIELDS;

/** Warnings about other volumes also say "not found", and may come with any failure. */
const NO_SUCH_VOLUME =
  /^ *(Volume group "[^"]*" not found|Failed to find |Cannot use |No device found |Device \S+ not found)/m;

/** The output of a command that reports on volumes. It is empty only if LVM says that there is no such volume. */
export async function report(ctx: Context, words: readonly string[]): Promise<string> {
  const result = await tryTool(ctx, ['lvm', ...words]);
  if (result.retcode === 0) return result.stdout;
  if (NO_SUCH_VOLUME.test(result.stderr)) return '';
  throw toolFailure('lvm', result);
}

/** Each volume's fields, by its name. With no name, all volumes of the kind are given. */
export async function display(ctx: Context, kind: VolumeKind, name: string): Promise<Dict> {
  const titles = FIELDS[kind].split(/,\s+/);
  const lines = (await report(ctx, [`${kind}display`, '--colon', ...(name ? [name] : [])])).split('\n');
  const rows = lines.map((line) => line.trim().split(':')).filter((row) => row.length >= titles.length);
  return new Dict(
    rows.map((row) => {
      // A device's path may hold colons. Its line ends with a UUID that has no title.
      if (kind === 'pv') row.unshift(row.splice(0, row.length - titles.length).join(':'));
      return [row[0] ?? '', new Dict(titles.map((title, at) => [title, row[at] ?? '']))];
    }),
  );
}

/** Runs a command of LVM. Its questions are all answered yes if `force` is set, and otherwise no. */
export function change(ctx: Context, command: string, force: boolean, words: readonly string[]): Promise<string> {
  return runTool(ctx, ['lvm', command, force ? '--yes' : '-qq', ...words]);
}

type Options = Record<string, Param<string | boolean | null>>;

/** Parameters for a command's own options: those that take a value, and those that do not. */
function optionsOf(command: string, valued: string, bare = ''): Options {
  const doc = (name: string): string => `The option \`--${name}\` of \`${command}\``;
  // YAML reads `yes` and `no` as booleans.
  const text = (value: Value): string =>
    typeof value === 'boolean' ? (value ? 'y' : 'n') : safe.line('').coerce(value);
  return Object.fromEntries([
    ...valued.split(/\s+/).map((name) => [name, new Param(doc(name), 'text', text).optional()]),
    ...(bare.match(/\w+/g) ?? []).map((name) => [name, p.bool(doc(name)).default(false)]),
  ]);
}

export const CREATE_OPTIONS: Readonly<Record<VolumeKind, Options>> = {
  pv: optionsOf(
    'pvcreate',
    `metadatasize dataalignment dataalignmentoffset pvmetadatacopies metadatacopies metadataignore restorefile labelsector
    setphysicalvolumesize`,
    'norestorefile',
  ),
  vg: optionsOf(
    'vgcreate',
    `addtag alloc autobackup clustered maxlogicalvolumes maxphysicalvolumes metadatatype vgmetadatacopies metadatacopies
    physicalextentsize zero`,
  ),
  lv: optionsOf(
    'lvcreate',
    `activate chunksize contiguous discards stripes stripesize minor persistent mirrors monitor permission poolmetadatasize
    readahead regionsize type virtualsize zero`,
    'nosync noudevsync ignoremonitoring thin',
  ),
};

/** Those of a call's arguments that are set options of the command that creates this kind of volume. */
export function givenOptions(kind: VolumeKind, args: Readonly<Record<string, unknown>>): [string, string | true][] {
  return Object.keys(CREATE_OPTIONS[kind]).flatMap((name): [string, string | true][] => {
    const value = args[name];
    return value === true || typeof value === 'string' ? [[name, value]] : [];
  });
}

export const lvmParams = {
  devices: safe.list(safe.operand('The devices, as a list or with commas between them'), ','),
  vgname: safe.word('The volume group'),
  // With a name such as '/', LVM would take the volume's path for that of its whole group.
  lvname: textWithout('The logical volume', /^(?![\w+.][\w+.-]*$)/, 'be the name of a logical volume'),
  size: safe.line('The size, such as `10G`. With no unit it is in MiB').optional(),
  extents: safe.line('The size in extents, or a share such as `100%FREE`').optional(),
  pv: safe.list(safe.operand('Use only these physical volumes'), ' ').default(null),
  thinvolume: p.bool('Make a thin volume. `vgname` is then `group/pool`').default(false),
  thinpool: p.bool('Make a pool for thin volumes').default(false),
  force: p.bool("Answer yes to LVM's questions, such as whether to overwrite a file system"),
  resizefs: p.bool('Resize its file system too').default(false),
};
