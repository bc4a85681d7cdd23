import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { whyFailed } from '../../plugin/perform.js';
import { defineState, failed, type Plan, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { runTool } from '../../system/command/tool.js';
import { dict } from '../../value/value.js';
import { mount, mountAt, nameDeviceBy, swapAt, unmount } from './active.js';
import { Fstab, mountParams } from './fstab.js';
import { mounted, thenPersist } from './mounted.js';

const { name, device, config, user } = mountParams;
const mount_by = p
  .oneOf('How the entry names the device', ['device', 'uuid', 'label', 'partuuid', 'partlabel'])
  .optional();

async function planSwapOn(ctx: Context, area: string): Promise<Plan> {
  if (await swapAt(ctx, area)) return settled(`Swap ${area} already active`);
  return pending(`Swap ${area} is set to be activated`, dict(), async () => {
    await runTool(ctx, ['swapon', '--', area]);
    return succeeded(`Swap ${area} activated`, await swapAt(ctx, area));
  });
}

const unmounted = defineState({
  summary: 'Make sure that nothing is mounted in a place.',
  params: {
    name,
    device: device.optional(),
    config,
    persist: p.bool('Remove it from the fstab too').default(false),
    user,
  },
  toleratesUnknown: true,
  plan: (a, ctx) => {
    const isMounted = mountAt(a.name) !== undefined;
    const fstab = a.persist ? new Fstab(a.config) : undefined;
    const isListed = fstab?.entries.some((entry) => entry.name === a.name);
    const purges = fstab?.remove(a.name, a.device) ?? false;
    const notFound = `. fstab entry ${isListed ? `for device ${a.device} ` : ''}not found`;
    const note = purges ? '. Removed target from fstab' : notFound;
    const comment = `Target was ${isMounted ? 'successfully' : 'already'} unmounted${fstab ? note : ''}`;
    if (!isMounted && !purges) return settled(comment);
    const predicted = isMounted
      ? 'is mounted but should not be'
      : `is unmounted but needs to be purged from ${a.config} to be made persistent`;
    return pending(`Mount point ${a.name} ${predicted}`, dict(), async () => {
      if (isMounted) await unmount(ctx, a.name, a.user);
      if (purges) await fstab?.save();
      return succeeded(comment, dict({ umount: isMounted || undefined, persist: purges ? 'purged' : undefined }));
    });
  },
});

const fstab_present = defineState({
  summary: 'Make sure that the fstab has an entry.',
  params: {
    name: device,
    fs_file: name,
    fs_vfstype: mountParams.fstype,
    fs_mntops: mountParams.opts,
    fs_freq: mountParams.dump,
    fs_passno: mountParams.pass_num,
    mount_by,
    config,
    mount: p.bool('Mount a new entry').default(true),
    match_on: mountParams.match_on,
    not_change: mountParams.not_change,
    fs_mount: p.ignored('It is for AIX.', true),
  },
  plan: async (a, ctx) => {
    const entry = {
      name: a.fs_file,
      device: await nameDeviceBy(ctx, a.name, a.mount_by),
      fstype: a.fs_vfstype,
      opts: a.fs_mntops,
    };
    const fstab = new Fstab(a.config);
    const edit = fstab.set({ ...entry, dump: a.fs_freq, pass_num: a.fs_passno }, a.match_on, a.not_change);
    const says = (words: string): string => `${a.fs_file} entry ${words} in ${a.config}.`;
    if (edit === 'present') return settled(says('was already'), says('is already'));
    const mounts = edit === 'new' && a.mount && a.fs_vfstype !== 'swap' && !mountAt(a.fs_file);
    const [predicted, done] =
      edit === 'new' ? [says('will be written'), says('added')] : [says('will be updated'), says('updated')];
    const changes = dict({ persist: edit });
    return pending(mounts ? `${predicted}\nWill mount ${a.name} on ${a.fs_file}` : predicted, dict(), async () => {
      await fstab.save();
      if (!mounts) return succeeded(done, changes);
      const reason = await whyFailed(() => mount(ctx, { ...entry, mkmnt: false, user: null }));
      if (reason !== undefined) return failed(`${done}\nError while mounting ${reason}`, changes);
      return succeeded(`${done}\nMounted ${a.name} on ${a.fs_file}`, changes);
    });
  },
});

export const states: StateTable = {
  mounted,
  unmounted,
  swap: defineState({
    summary: 'Make sure that a swap area is in use, and is in the fstab.',
    params: { name: device, persist: p.bool('Put it in the fstab').default(true), config },
    plan: async (a, ctx) => {
      const plan = await planSwapOn(ctx, a.name);
      if (!a.persist) return plan;
      const fstab = new Fstab(a.config);
      const entry = { device: a.name, name: 'none', fstype: 'swap', opts: ['defaults'], dump: 0, pass_num: 0 };
      const predicted = `Swap ${a.name} is set to be added to the fstab and to be activated`;
      return thenPersist(plan, fstab, fstab.set(entry, ['device'], true), predicted);
    },
  }),
  fstab_present,
  fstab_absent: defineState({
    summary: 'Make sure that the fstab does not have an entry.',
    params: { name: device, fs_file: name, mount_by, config },
    plan: async (a, ctx) => {
      const fstab = new Fstab(a.config);
      if (!fstab.remove(a.fs_file, await nameDeviceBy(ctx, a.name, a.mount_by))) {
        return settled(`${a.fs_file} entry is already missing in ${a.config}.`);
      }
      return pending(`${a.fs_file} entry will be removed from ${a.config}.`, dict(), async () => {
        await fstab.save();
        return succeeded(`${a.fs_file} entry removed from ${a.config}.`, dict({ persist: 'removed' }));
      });
    },
  }),
};
