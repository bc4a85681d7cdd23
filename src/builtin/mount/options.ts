import { type Args, p } from '../../plugin/params.js';
import { safe } from '../../system/command/tool.js';
import { groupId, userId } from '../../system/files/permissions.js';
import { str } from '../../value/repr.js';
import type { ActiveMount } from './active.js';

export const comparisonParams = {
  hidden_opts: safe
    .list(p.str('Options that the kernel does not show, and that so never cause a remount'), ',')
    .default(null),
  extra_mount_invisible_options: p.strings('More such options').default(null),
  extra_mount_invisible_keys: p.strings('The keys of more such `key=value` options').default(null),
  extra_mount_ignore_fs_keys: p.dict('Such keys for each type of file system').optional(),
  extra_mount_translate_options: p.dict('How the kernel spells an option').optional(),
};
type Comparison = Args<typeof comparisonParams>;

/** The kernel never shows these options and keys, which are for `mount`, its helpers or the boot. */
const INVISIBLE = new RegExp(
  '^(x-.*|X-.*|_netdev|actimeo|(no)?auto|backup-volfile-servers|[bf]g|r?bind|comment|credentials|defaults|delay_connect|' +
    'direct-io-mode|(no)?intr|loop|nobootwait|nofail|nonempty|(no)?users?|owner|pass(word)?|port|reconnect|remount|retry|' +
    'secretfile|soft|strictatime|transform_symlinks)$',
);

/** These defaults show only as the absence of their opposite. */
const OPPOSITES: ReadonlyMap<string, string> = new Map([
  ['exec', 'noexec'],
  ['suid', 'nosuid'],
  ['dev', 'nodev'],
  ['atime', 'noatime'],
  ['diratime', 'nodiratime'],
  ['async', 'sync'],
  ['rw', 'ro'],
]);

const TMPFS_DEFAULTS = ['mode=1777', 'uid=0', 'gid=0'];

/** The kernel shows some options in another form than they are given in. */
async function shownForm(option: string, fstype: string): Promise<string> {
  const [key = '', value = ''] = option.split('=');
  const size = key === 'size' ? /^(\d+)([kmgt]?)$/i.exec(value) : null;
  if (size) return `size=${Number(size[1]) * 1024 ** ['', 'k', 'm', 'g', 't'].indexOf(String(size[2]).toLowerCase())}`;
  if (key === 'uid' || key === 'gid') return `${key}=${(await (key === 'uid' ? userId : groupId)(value)) ?? value}`;
  if (key === 'mode') return `mode=${value.replace(/^0+/, '')}`;
  if (key === 'user' && fstype === 'cifs') return `username=${value}`;
  if (key === 'nfsvers') return `vers=${value}`;
  return option === 'tcp' || option === 'udp' ? `proto=${option}` : option;
}

function isInvisible(a: Comparison, option: string, fstype: string): boolean {
  const [key = ''] = option.split('=');
  const keys = [
    ...a.extra_mount_invisible_keys,
    ...p.strings('').coerce(a.extra_mount_ignore_fs_keys?.get(fstype) ?? null),
  ];
  const isSize = key === 'size' && (fstype === 'ramfs' || option.endsWith('%'));
  return (
    isSize ||
    INVISIBLE.test(key) ||
    keys.includes(key) ||
    [...a.hidden_opts, ...a.extra_mount_invisible_options].includes(option)
  );
}

/**
 * An option calls for a remount if it is wanted and the mount lacks it, or if the mount has it only because the fstab
 * used to ask for it.
 */
export async function changedOptions(
  a: Comparison & { readonly opts: readonly string[] },
  mount: ActiveMount,
  formerly: readonly string[],
): Promise<string[]> {
  const { fstype } = mount;
  const shown = await Promise.all([...mount.opts, ...mount.superopts].map((option) => shownForm(option, fstype)));
  const hasKey = (option: string): boolean => shown.some((other) => other.split('=')[0] === option.split('=')[0]);
  if (fstype === 'tmpfs') shown.push(...TMPFS_DEFAULTS.filter((option) => !hasKey(option)));
  const changed = formerly.filter(
    (option) => /^(ro|no\w+)$/.test(option) && mount.opts.includes(option) && !a.opts.includes(option),
  );
  for (const given of a.opts) {
    const option = await shownForm(str(a.extra_mount_translate_options?.get(given) ?? given), fstype);
    const opposite = OPPOSITES.get(option);
    // `vers=4` is met by any 4.x.
    const isMet = opposite
      ? !shown.includes(opposite)
      : shown.some((other) => other === option || other.startsWith(`${option}.`));
    if (!isMet && !isInvisible(a, option, fstype)) changed.push(given);
  }
  return changed.sort();
}
