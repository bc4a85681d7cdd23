import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { explained, mappingOf, perform, whyFailed } from '../../plugin/perform.js';
import {
  defineState,
  impossible,
  type Plan,
  pending,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { safe } from '../../system/command/tool.js';
import { which } from '../../system/which.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { CREATE_OPTIONS, display, givenOptions, lvmParams, report, type VolumeKind } from './volumes.js';

const { devices, vgname, lvname, size, extents, pv, thinvolume, thinpool, force, resizefs } = lvmParams;
const device = safe.operand('The device');

const TITLES = { pv: 'Physical Volume', vg: 'Volume Group', lv: 'Logical Volume' } as const;
const VERBS = { create: 'Created', remove: 'Removed', resize: 'Resized' } as const;

/** The plan to change a volume by the function named for that, such as `lvm.pvcreate`, whose answer is the change. */
function planCall(
  ctx: Context,
  kind: VolumeKind,
  verb: keyof typeof VERBS,
  name: string,
  ...call: [Value[], Dict?]
): Plan {
  const what = `${TITLES[kind]} ${name}`;
  return pending(`${what} is set to be ${verb}d`, dict(), async () => {
    const answer = await explained(`Failed to ${verb} ${what}: `, perform(ctx, `lvm.${kind}${verb}`, ...call));
    return succeeded(`${VERBS[verb]} ${what}`, dict().set(`${verb}d`, answer));
  });
}

/** A volume's fields. Without LVM there is none, so that a dry run can go on to a package that it has not installed. */
async function find(ctx: Context, kind: VolumeKind, name: string): Promise<Dict | undefined> {
  const [fields] = which('lvm') ? (await display(ctx, kind, name)).values() : [];
  return fields === undefined ? undefined : mappingOf(fields);
}

/** The plan for a group that exists, which takes in those of the devices that are physical volumes of no group. */
async function planMembers(ctx: Context, name: string, members: readonly string[]): Promise<Plan> {
  const [lines, free] = [[`Volume Group ${name} already present`], [] as string[]];
  let isPossible = true;
  for (const member of members) {
    const fields = await find(ctx, 'pv', member);
    const group = fields && str(fields.get('Volume Group Name') ?? '');
    if (group === name) lines.push(`${member} is part of Volume Group`);
    else if (group === '' || group?.startsWith('#orphans')) free.push(member);
    else {
      lines.push(group ? `${member} is part of ${group}` : `pv ${member} is not present`);
      isPossible = false;
    }
  }
  const comment = lines.join('\n');
  if (free.length === 0) return isPossible ? settled(comment) : impossible(comment);
  const additions = (added: readonly string[]): Dict => new Dict(added.map((member) => [member, `added to ${name}`]));
  return {
    predicted: { result: isPossible && null, comment, changes: additions(free) },
    apply: async () => {
      const reason = await whyFailed(() => perform(ctx, 'lvm.vgextend', [name, free]));
      if (reason === undefined) return { result: isPossible, comment, changes: additions(free) };
      return {
        result: false,
        comment: `${comment}\n${free.join(', ')} could not be added: ${reason}`,
        changes: dict(),
      };
    },
  };
}

/** LVM's units are powers of 1024 in either case. */
function bytesOf(text: string): number {
  const [, number, unit = 'm'] = /^(\d+(?:\.\d+)?)(?:([bskmgtpe])(?:i?b)?)?$/.exec(text.toLowerCase()) ?? [];
  if (number === undefined) throw new ArgumentError(`Size ${text} is invalid.`);
  return Number(number) * (unit === 's' ? 512 : 1024 ** 'bkmgtpe'.indexOf(unit));
}

/** A logical volume's size, the size of its group's extents, and the step to which LVM rounds its size up. */
async function measure(
  ctx: Context,
  path: string,
): Promise<{ bytes: number; extent: number; step: number } | undefined> {
  const fields = '--options=lv_size,vg_extent_size,data_stripes';
  const text = which('lvm') ? await report(ctx, ['lvs', '--noheadings', '--nosuffix', '--units=b', fields, path]) : '';
  // There is a line for each segment, and a volume grows as its last one is laid out.
  const [bytes, extent, stripes] = text.split('\n').at(-1)?.match(/\d+/g)?.map(Number) ?? [];
  return bytes === undefined || !extent ? undefined : { bytes, extent, step: extent * (stripes || 1) };
}

export const states: StateTable = {
  pv_present: defineState({
    summary: 'Make sure that a device is a physical volume. Unless `force` is False, a file system on it is destroyed.',
    params: { name: device, force: force.default(true), ...CREATE_OPTIONS.pv },
    plan: async (a, ctx) =>
      (await find(ctx, 'pv', a.name))
        ? settled(`Physical Volume ${a.name} already present`)
        : planCall(ctx, 'pv', 'create', a.name, [[a.name]], dict({ force: a.force }).update(givenOptions('pv', a))),
  }),
  pv_absent: defineState({
    summary: 'Make sure that a device is not a physical volume.',
    params: { name: device },
    plan: async ({ name }, ctx) =>
      (await find(ctx, 'pv', name))
        ? planCall(ctx, 'pv', 'remove', name, [[name]])
        : settled(`Physical Volume ${name} does not exist`),
  }),
  vg_present: defineState({
    summary: 'Make sure that a volume group exists and has these devices. Its other devices stay.',
    params: { name: vgname, devices: devices.default(null), force: force.default(false), ...CREATE_OPTIONS.vg },
    plan: async (a, ctx) =>
      (await find(ctx, 'vg', a.name))
        ? planMembers(ctx, a.name, a.devices)
        : planCall(ctx, 'vg', 'create', a.name, [a.name, a.devices, a.force], new Dict(givenOptions('vg', a))),
  }),
  vg_absent: defineState({
    summary: 'Make sure that a volume group does not exist. Its logical volumes go with it.',
    params: { name: vgname },
    plan: async ({ name }, ctx) =>
      (await find(ctx, 'vg', name))
        ? planCall(ctx, 'vg', 'remove', name, [name])
        : settled(`Volume Group ${name} already absent`),
  }),
  lv_present: defineState({
    summary: 'Make sure that a logical volume exists and has this size. Shrinking needs `force`.',
    params: {
      name: lvname,
      vgname,
      size,
      extents,
      snapshot: safe.word('The name of a snapshot of `name`, which the state is then about').optional(),
      pv,
      thinvolume,
      thinpool,
      force: force.default(false),
      resizefs,
      ...CREATE_OPTIONS.lv,
    },
    plan: async (a, ctx) => {
      if (a.size && a.extents) return impossible('Only one of extents or size can be specified.');
      const [name, asked] = [a.snapshot ?? a.name, a.size ? bytesOf(a.size) : undefined];
      const lvpath = `/dev/${a.vgname.split('/')[0]}/${name}`;
      const sizing = dict({ size: a.size, extents: a.extents, force: a.force });
      const found = await measure(ctx, lvpath);
      if (!found) {
        const kind = { snapshot: a.snapshot && a.name, pv: a.pv, thinvolume: a.thinvolume, thinpool: a.thinpool };
        const kwargs = sizing.update(dict(kind)).update(givenOptions('lv', a));
        return planCall(ctx, 'lv', 'create', name, [name, a.vgname], kwargs);
      }
      const present = `Logical Volume ${name} already present`;
      if (a.extents?.includes('%')) return settled(`${present}, ${a.extents} won't be resized.`);
      if (a.extents && !/^\d+$/.test(a.extents)) throw new ArgumentError(`Extents ${a.extents} is invalid.`);
      const wanted = asked ?? (a.extents ? Number(a.extents) * found.extent : found.bytes);
      if (wanted <= found.bytes && found.bytes < wanted + found.step) return settled(present);
      if (wanted < found.bytes && !a.force)
        return impossible("To reduce a Logical Volume option 'force' must be True.");
      const resizing = dict({ lvpath, resizefs: a.resizefs, force: wanted < found.bytes });
      return planCall(ctx, 'lv', 'resize', name, [], sizing.update(resizing));
    },
  }),
  lv_absent: defineState({
    summary: 'Make sure that a logical volume does not exist.',
    params: { name: lvname, vgname },
    plan: async ({ name, vgname: group }, ctx) =>
      (await measure(ctx, `/dev/${group}/${name}`))
        ? planCall(ctx, 'lv', 'remove', name, [name, group])
        : settled(`Logical Volume ${name} already absent`),
  }),
};
