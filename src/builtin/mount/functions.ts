import { CommandError } from '../../core/errors.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { option, runTool, tryTool } from '../../system/command/tool.js';
import { which } from '../../system/which.js';
import { Dict, dict } from '../../value/value.js';
import { type ActiveMount, activeMounts, activeSwaps, mount, mountAt, swapAt, unmount } from './active.js';
import { Fstab, mountParams } from './fstab.js';

const { name, device, fstype, mkmnt, opts, dump, pass_num, config, match_on, not_change, user } = mountParams;
const util = p.unsupported('Only `mount` is used.', 'mount');

function describeFully({ name: _, opts, superopts, ...rest }: ActiveMount, blkid: string): Dict {
  const line = blkid.split('\n').find((each) => each.startsWith(`${rest.device}: `)) ?? '';
  return dict({
    ...rest,
    opts: [...opts],
    superopts: [...superopts],
    alt_device: rest.device,
    device_uuid: / UUID="([^"]*)"/.exec(line)?.[1]?.toLowerCase() ?? null,
    device_label: / LABEL="([^"]*)"/.exec(line)?.[1] ?? null,
  });
}

function describe({ device, fstype, opts, superopts }: ActiveMount): Dict {
  const all = new Set([...opts, ...superopts.filter((opt) => opt !== 'rw' && opt !== 'ro')]);
  return dict({ device, alt_device: device, fstype, opts: [...all] });
}

export const functions: FunctionTable = {
  active: defineFunction({
    summary: 'Describe everything that is mounted.',
    params: {
      extended: p.bool("Include IDs and labels, and list each file system's own options separately").default(false),
    },
    run: async ({ extended }, ctx) => {
      const blkid = extended && which('blkid') ? (await tryTool(ctx, ['blkid'])).stdout : '';
      return new Dict(
        activeMounts().map((each) => [each.name, extended ? describeFully(each, blkid) : describe(each)]),
      );
    },
  }),
  is_mounted: defineFunction({
    summary: 'Tell whether something is mounted here.',
    params: { name },
    run: (a) => mountAt(a.name) !== undefined,
  }),
  mount: defineFunction({
    summary: 'Mount a file system. Without a device, it is mounted as the fstab says.',
    params: { name, device: device.optional(), mkmnt, fstype: fstype.default(''), opts, user, util },
    examples: ["salt '*' mount.mount /mnt/scratch tmpfs True tmpfs size=1g"],
    run: (a, ctx) => mount(ctx, a).then(() => true),
  }),
  remount: defineFunction({
    summary: 'Give a mount new options, or mount it if it is not mounted.',
    params: { name, device, mkmnt, fstype: fstype.default(''), opts, user },
    run: (a, ctx) => mount(ctx, a, mountAt(a.name) !== undefined).then(() => true),
  }),
  umount: defineFunction({
    summary: 'Unmount a file system.',
    params: {
      name,
      device: device.optional(),
      user,
      util,
      lazy: p.bool('Detach it even while it is in use').default(false),
    },
    run: (a, ctx) => {
      if (!mountAt(a.name)) throw new CommandError(`${a.name} does not have anything mounted`);
      return unmount(ctx, a.name, a.user, a.lazy).then(() => true);
    },
  }),
  fstab: defineFunction({
    summary: "Give the fstab's entries by mount point. A repeated one has `_` added.",
    params: { config },
    run: (a) => {
      const entries = new Dict();
      for (const { name, device, fstype, opts, dump, pass_num } of new Fstab(a.config).entries) {
        let key = name;
        while (entries.has(key)) key += '_';
        entries.set(key, dict({ device, fstype, opts: [...opts], dump: String(dump), pass: String(pass_num) }));
      }
      return entries;
    },
  }),
  set_fstab: defineFunction({
    summary: 'Add or change an entry of the fstab. Gives `new`, `change` or `present`.',
    params: {
      name,
      device,
      fstype,
      opts,
      dump,
      pass_num,
      config,
      test: p.bool('Only tell').default(false),
      match_on,
      not_change,
    },
    run: async (a) => {
      const fstab = new Fstab(a.config);
      const edit = fstab.set(a, a.match_on, a.not_change);
      if (edit !== 'present' && !a.test) await fstab.save();
      return edit;
    },
  }),
  rm_fstab: defineFunction({
    summary: 'Remove an entry of the fstab.',
    params: { name, device: device.optional(), config },
    run: async (a) => {
      const fstab = new Fstab(a.config);
      if (fstab.remove(a.name, a.device)) await fstab.save();
      return true;
    },
  }),
  swaps: defineFunction({ summary: 'Describe the active swap areas.', params: {}, run: () => new Dict(activeSwaps()) }),
  swapon: defineFunction({
    summary: 'Start to use a swap area.',
    params: { name: device, priority: p.int('Its priority').optional() },
    run: async (a, ctx) => {
      const isNew = !(await swapAt(ctx, a.name));
      if (isNew) await runTool(ctx, ['swapon', ...option('-p', a.priority), '--', a.name]);
      return dict({ stats: await swapAt(ctx, a.name), new: isNew });
    },
  }),
  swapoff: defineFunction({
    summary: 'Stop using a swap area. Gives None if it was not in use.',
    params: { name: device },
    run: async (a, ctx) =>
      (await swapAt(ctx, a.name)) ? runTool(ctx, ['swapoff', '--', a.name]).then(() => true) : null,
  }),
};
