import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { whyFailed } from '../../plugin/perform.js';
import { defineState, failed, type Plan, pending, type StateSpec, settled, succeeded } from '../../plugin/state.js';
import { statOf } from '../../system/files/inspect.js';
import { makeFolders } from '../../system/files/permissions.js';
import { compileRegex } from '../../value/regex.js';
import { Dict, dict } from '../../value/value.js';
import { type ActiveMount, isMountOf, mount, mountAt, unmount } from './active.js';
import { Fstab, type FstabEdit, mountParams } from './fstab.js';
import { changedOptions, comparisonParams } from './options.js';

const { not_change: _, ...shared } = mountParams;
const params = {
  ...shared,
  persist: p.bool('Put it in the fstab').default(true),
  mount: p.bool('Mount it now').default(true),
  device_name_regex: p.strings('Other devices that may stay mounted here').default(null),
  ...comparisonParams,
  bind_mount_copy_active_opts: p
    .bool("A bind mount's entry has only the options given, whatever this says")
    .default(true),
};
type MountedArgs = Args<typeof params>;

/** The plan applies `first` and then, if that succeeded, saves the fstab. */
export function thenPersist(first: Plan, fstab: Fstab, edit: FstabEdit, predicted: string, unchanged = ''): Plan {
  const isSettled = first.predicted.result === true;
  return {
    predicted:
      isSettled && edit !== 'present' ? { ...first.predicted, result: null, comment: predicted } : first.predicted,
    apply: async () => {
      const report = await first.apply();
      if (!report.result) return report;
      if (edit === 'present') return { ...report, comment: report.comment + unchanged };
      const reason = await whyFailed(() => fstab.save());
      if (reason !== undefined) return failed(`${report.comment}. However, ${reason}`, report.changes);
      const done = edit === 'new' ? 'Added new entry to the fstab.' : 'Updated the entry in the fstab.';
      const changes = new Dict(report.changes).set('persist', edit === 'new' ? 'new' : 'update');
      return succeeded(`${report.comment}. ${done}`, changes);
    },
  };
}

function planFolder({ name, mkmnt }: MountedArgs): Plan {
  if (statOf(name)) return settled(`${name} not mounted`, `${name} would not be mounted`);
  if (!mkmnt)
    return settled(
      `${name} not present and not mounted`,
      `${name} does not exist and would neither be created nor mounted`,
    );
  return pending(`${name} would be created, but not mounted`, dict(), () => {
    makeFolders(name);
    return succeeded(`${name} was created, not mounted`);
  });
}

function planFirstMount(ctx: Context, a: MountedArgs): Plan {
  const exists = statOf(a.name) !== undefined;
  const missing = a.mkmnt ? 'would be created and mounted' : 'does not exist and would not be created';
  return pending(`${a.name} ${exists ? 'would be mounted' : missing}`, dict(), async () => {
    if (!exists && !a.mkmnt) return failed('Mount directory is not present');
    await mount(ctx, a);
    return succeeded('Target was successfully mounted', dict({ mount: true }));
  });
}

/** The plan unmounts and then mounts. It reports `why` as a change even if the mounting then fails. */
function planFreshMount(ctx: Context, a: MountedArgs, predicted: string, why: string): Plan {
  return pending(predicted, dict(), async () => {
    await unmount(ctx, a.name, a.user);
    const reason = await whyFailed(() => mount(ctx, a));
    if (reason !== undefined) return failed(reason, dict({ umount: why }));
    return succeeded('Target was successfully mounted', dict({ umount: why, mount: true }));
  });
}

async function planRemount(
  ctx: Context,
  a: MountedArgs,
  active: ActiveMount,
  formerly: readonly string[],
): Promise<Plan> {
  const isTolerated = a.device_name_regex.some((pattern) => compileRegex(pattern).match(active.device));
  const isSame = await isMountOf(ctx, active, a.device, a.opts);
  if (!isSame && !isTolerated) {
    const predicted = `An umount would have been forced because devices do not match.  Watched: ${a.device}`;
    const why = `Forced unmount because devices don't match. Wanted: ${a.device}, current: ${active.device}`;
    return planFreshMount(ctx, a, predicted, why);
  }
  const comment = isSame
    ? 'Target was already mounted'
    : `An umount will not be forced because device matched device_name_regex: ${active.device}`;
  const changed = await changedOptions(a, active, formerly);
  if (changed.length === 0) return settled(comment);
  const because = `because options (${changed.join(',')}) changed`;
  const predicted = `Remount would be forced ${because}`;
  if (/^(nfs|cvfs|fuse)/.test(a.fstype))
    return planFreshMount(ctx, a, predicted, `Forced unmount and mount ${because}`);
  return pending(predicted, dict(), async () => {
    await mount(ctx, a, true);
    return succeeded(comment, dict({ umount: `Forced remount ${because}` }));
  });
}

async function planMount(ctx: Context, a: MountedArgs, formerly: readonly string[]): Promise<Plan> {
  const active = mountAt(a.name);
  if (!a.mount) return active ? settled(`${a.name} is left as it is mounted`) : planFolder(a);
  return active ? planRemount(ctx, a, active, formerly) : planFirstMount(ctx, a);
}

function fstabPrediction({ name, mount }: MountedArgs, edit: FstabEdit): string {
  if (edit === 'change')
    return mount
      ? `${name} is mounted, but its fstab entry must be updated.`
      : `The ${name} fstab entry must be updated.`;
  return `${name} ${mount ? 'is mounted, but ' : ''}needs to be written to the fstab in order to be made persistent.`;
}

export const mounted: StateSpec = defineState({
  summary: 'Make sure that a file system is mounted with these options, and is in the fstab.',
  params,
  toleratesUnknown: true,
  plan: async (a, ctx) => {
    if (!a.persist) return planMount(ctx, a, []);
    const fstab = new Fstab(a.config);
    const plan = await planMount(ctx, a, fstab.entries.findLast((entry) => entry.name === a.name)?.opts ?? []);
    const edit = fstab.set(a, a.match_on);
    const exists = '. Entry already exists in the fstab.';
    const { comment, result } = plan.predicted;
    const predicted = result && edit === 'present' ? succeeded(comment + exists) : plan.predicted;
    return thenPersist({ ...plan, predicted }, fstab, edit, `${comment}. ${fstabPrediction(a, edit)}`, exists);
  },
  planWatch: (a, ctx) =>
    pending(`${a.name} would be remounted`, dict(), async () => {
      await mount(ctx, a, mountAt(a.name) !== undefined);
      return succeeded(`${a.name} remounted`);
    }),
});
