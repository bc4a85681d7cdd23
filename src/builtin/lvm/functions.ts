import { ArgumentError, CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { flag, option, runTool, safe, textWithout } from '../../system/command/tool.js';
import { requireReadable } from '../../system/files/block-devices.js';
import { statOf } from '../../system/files/inspect.js';
import { followLinks } from '../../system/files/paths.js';
import { str } from '../../value/repr.js';
import { Dict, dict } from '../../value/value.js';
import { CREATE_OPTIONS, change, display, givenOptions, lvmParams, type VolumeKind } from './volumes.js';

const { devices, vgname, lvname, size, extents, pv, thinvolume, thinpool, resizefs } = lvmParams;
const [forced, unforced] = [lvmParams.force.default(true), lvmParams.force.default(false)];
const only = textWithout('Only this one', /^-|[\n\0]/, "be a single line that does not start with '-'").optional('');
const quiet = p.bool('Log no error if there is none, which is always so here').default(false);

function optionWords(kind: VolumeKind, args: Readonly<Record<string, unknown>>): string[] {
  return givenOptions(kind, args).map(([name, value]) => (value === true ? `--${name}` : `--${name}=${value}`));
}

function sizeWords(a: { readonly size: string | null; readonly extents: string | null }, name = '--size'): string[] {
  if (a.size && a.extents) throw new ArgumentError('Please specify only one of size or extents');
  if (!a.size && !a.extents) throw new ArgumentError('Either size or extents must be specified');
  return a.size ? [name, a.size] : option('--extents', a.extents);
}

async function versions(ctx: Context): Promise<Dict> {
  const lines = (await runTool(ctx, ['lvm', 'version'])).matchAll(/^ *([^:\n]+): *(.*)$/gm);
  return new Dict(Array.from(lines, ([, title = '', text = '']) => [title, text]));
}

/** A function that runs a command on those of the devices that are physical volumes or, to create them, are not. */
function onPhysicalVolumes(summary: string, command: 'pvcreate' | 'pvremove' | 'pvresize'): FunctionSpec {
  const creates = command === 'pvcreate';
  const override = p.bool(`Pass over a device that is ${creates ? 'one already' : 'not one'}`).default(true);
  return defineFunction({
    summary,
    params: { devices, override, force: forced, ...(creates ? CREATE_OPTIONS.pv : {}) },
    run: async (a, ctx) => {
      const chosen: string[] = [];
      for (const device of a.devices) {
        if (creates && !statOf(device)) throw new CommandError(`${device} does not exist`);
        const isVolume = (await display(ctx, 'pv', device)).size > 0;
        if (!isVolume) await requireReadable(ctx, device);
        if (isVolume !== creates) chosen.push(device);
        else if (!a.override) throw new CommandError(`${device} is ${creates ? 'already' : 'not'} a physical volume`);
      }
      if (chosen.length > 0) await change(ctx, command, a.force, [...optionWords('pv', a), ...chosen]);
      return true;
    },
  });
}

function resizing(summary: string, command: 'lvresize' | 'lvextend', done: string): FunctionSpec {
  const force = p.bool('Resize it even if that may lose data').default(false);
  return defineFunction({
    summary,
    params: { size, lvpath: safe.word('Its path, such as `/dev/data/logs`'), extents, force, resizefs },
    run: async (a, ctx) => {
      const flags = [...flag('--force', a.force), ...flag('--resizefs', a.resizefs)];
      // lvresize shrinks without a question if the volume is inactive or `--resizefs` is given. lvextend never does.
      // Neither gets `--yes`, which would agree to unmounting the file system.
      await change(ctx, a.force ? command : 'lvextend', false, [...flags, ...sizeWords(a), a.lvpath]);
      return dict().set(`Output from ${command}`, `Logical volume "${a.lvpath}" successfully ${done}.`);
    },
  });
}

export const functions: FunctionTable = {
  version: defineFunction({
    summary: "Give LVM's version.",
    params: {},
    run: async (_, ctx) => (await versions(ctx)).get('LVM version') ?? '',
  }),
  fullversion: defineFunction({
    summary: 'Give the versions of LVM, its library and its driver.',
    params: {},
    run: (_, ctx) => versions(ctx),
  }),
  pvdisplay: defineFunction({
    summary: 'Describe the physical volumes.',
    params: { pvname: only, real: p.bool('Name each by its path with links followed').default(false), quiet },
    run: async (a, ctx) => {
      const volumes = await display(ctx, 'pv', a.pvname ?? '');
      if (!a.real) return volumes;
      return new Dict(
        Array.from(volumes, ([name, fields]) => {
          const path = followLinks(str(name));
          return [path, (fields as Dict).set('Real Physical Volume Device', path)];
        }),
      );
    },
  }),
  vgdisplay: defineFunction({
    summary: 'Describe the volume groups.',
    params: { vgname: only, quiet },
    examples: ["{% if not salt['lvm.vgdisplay']('data') %}"],
    run: (a, ctx) => display(ctx, 'vg', a.vgname ?? ''),
  }),
  lvdisplay: defineFunction({
    summary: 'Describe the logical volumes.',
    params: { lvname: only, quiet },
    run: (a, ctx) => display(ctx, 'lv', a.lvname ?? ''),
  }),
  pvcreate: onPhysicalVolumes('Make devices into physical volumes.', 'pvcreate'),
  pvremove: onPhysicalVolumes('Make physical volumes into plain devices again.', 'pvremove'),
  pvresize: onPhysicalVolumes('Make physical volumes fill their devices.', 'pvresize'),
  vgcreate: defineFunction({
    summary: 'Make a volume group, and describe it.',
    params: { vgname, devices, force: unforced, ...CREATE_OPTIONS.vg },
    examples: ["salt '*' lvm.vgcreate data /dev/sdb,/dev/sdc"],
    run: async (a, ctx) => {
      for (const device of a.devices) await requireReadable(ctx, device);
      await change(ctx, 'vgcreate', a.force, [...optionWords('vg', a), a.vgname, ...a.devices]);
      const made = await display(ctx, 'vg', a.vgname);
      return made.set('Output from vgcreate', `Volume group "${a.vgname}" successfully created`);
    },
  }),
  vgextend: defineFunction({
    summary: 'Add devices to a volume group.',
    params: { vgname, devices, force: unforced },
    run: async (a, ctx) => {
      for (const device of a.devices) await requireReadable(ctx, device);
      await change(ctx, 'vgextend', a.force, [a.vgname, ...a.devices]);
      return dict({ 'Output from vgextend': `Volume group "${a.vgname}" successfully extended` });
    },
  }),
  vgremove: defineFunction({
    summary: 'Remove a volume group, with its logical volumes.',
    params: { vgname, force: forced },
    run: async (a, ctx) => {
      await change(ctx, 'vgremove', a.force, [a.vgname]);
      return `Volume group "${a.vgname}" successfully removed`;
    },
  }),
  lvcreate: defineFunction({
    summary: 'Make a logical volume, and describe it.',
    params: {
      lvname,
      vgname,
      size,
      extents,
      snapshot: safe.word('Make it a snapshot of this volume').optional(),
      pv,
      thinvolume,
      thinpool,
      force: unforced,
      ...CREATE_OPTIONS.lv,
    },
    examples: ["salt '*' lvm.lvcreate logs data size=10G"],
    run: async (a, ctx) => {
      if (a.thinvolume && a.thinpool) throw new ArgumentError('Please set only one of thinvolume or thinpool to True');
      if (a.thinvolume && a.extents) throw new ArgumentError('Thin volume size cannot be specified as extents');
      await change(ctx, 'lvcreate', a.force, [
        ...flag('--thin', a.thinvolume),
        ...option(a.thinpool ? '--thinpool' : '--name', a.lvname),
        ...sizeWords(a, a.thinvolume ? '--virtualsize' : '--size'),
        ...optionWords('lv', a),
        ...(a.snapshot ? ['--snapshot', `${a.vgname}/${a.snapshot}`] : [a.vgname]),
        ...a.pv,
      ]);
      const made = await display(ctx, 'lv', `${a.vgname.split('/')[0]}/${a.lvname}`);
      return made.set('Output from lvcreate', `Logical volume "${a.lvname}" created.`);
    },
  }),
  lvremove: defineFunction({
    summary: 'Remove a logical volume.',
    params: { lvname, vgname, force: forced },
    run: async (a, ctx) => {
      await change(ctx, 'lvremove', a.force, [`${a.vgname}/${a.lvname}`]);
      return `Logical volume "${a.lvname}" successfully removed`;
    },
  }),
  lvresize: resizing('Change the size of a logical volume. Shrinking needs `force`.', 'lvresize', 'resized'),
  lvextend: resizing('Grow a logical volume.', 'lvextend', 'extended'),
};
