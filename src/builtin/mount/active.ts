import { basename } from 'node:path';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { flag, loginOf, option, runTool, tryTool } from '../../system/command/tool.js';
import { statOf } from '../../system/files/inspect.js';
import { followLinks, withoutTrailingSlashes } from '../../system/files/paths.js';
import { makeFolders } from '../../system/files/permissions.js';
import { HostFiles } from '../../system/host-files.js';
import { type Dict, dict } from '../../value/value.js';
import { unescaped } from './fstab.js';

export interface ActiveMount {
  readonly name: string;
  readonly device: string;
  readonly fstype: string;
  /** `opts` belong to this mount, and `superopts` to its file system. */
  readonly opts: readonly string[];
  readonly superopts: readonly string[];
  readonly mountid: string;
  readonly parentid: string;
  readonly major: string;
  readonly minor: string;
  readonly root: string;
}

export interface MountRequest {
  readonly name: string;
  /** Without a device, the fstab says what to mount and how. */
  readonly device: string | null;
  readonly fstype: string;
  readonly opts: readonly string[];
  readonly mkmnt: boolean;
  readonly user: string | null;
}

const TAG = /^(UUID|LABEL|PARTUUID|PARTLABEL)=/i;

export function activeMounts(): ActiveMount[] {
  return new HostFiles().lines('/proc/self/mountinfo').map((line) => {
    const fields = line.split(' ').map(unescaped);
    const [mountid = '', parentid = '', numbers = '', root = '', name = '', opts = ''] = fields;
    const [fstype = '', device = '', superopts = ''] = fields.slice(fields.indexOf('-', 6) + 1);
    const [major = '', minor = ''] = numbers.split(':');
    return {
      name,
      device,
      fstype,
      opts: opts.split(','),
      superopts: superopts.split(','),
      mountid,
      parentid,
      major,
      minor,
      root,
    };
  });
}

/** Of several mounts on one path, the topmost counts. */
export function mountAt(path: string): ActiveMount | undefined {
  const mounts = activeMounts();
  // Looking at the path itself can hang on a dead network mount, so its links are followed only if need be.
  const find = (name: string): ActiveMount | undefined => mounts.findLast((mount) => mount.name === name);
  return find(path) ?? find(followLinks(path));
}

/** A path or a tag such as `UUID=…` leads to a device. The result is undefined if no device has the tag. */
async function resolveDevice(ctx: Context, device: string): Promise<string | undefined> {
  if (!TAG.test(device)) return device.startsWith('/') && !device.startsWith('//') ? followLinks(device) : device;
  const token = device.replace(TAG, (tag) => tag.toUpperCase());
  const { stdout } = await tryTool(ctx, ['blkid', '-l', '-o', 'device', '-t', token]);
  return stdout === '' ? undefined : followLinks(stdout);
}

/** `kind` says how to name the device: by `device`, `uuid`, `label`, `partuuid` or `partlabel`. */
export async function nameDeviceBy(ctx: Context, device: string, kind: string | null): Promise<string> {
  const tag = kind?.toUpperCase();
  if (!tag || device.startsWith(tag === 'DEVICE' ? '/' : `${tag}=`)) return device;
  const path = await resolveDevice(ctx, device);
  if (path && tag === 'DEVICE') return path;
  const value = path && (await tryTool(ctx, ['blkid', '-o', 'value', '-s', tag, '--', path])).stdout;
  if (!value) throw new CommandError(`Device ${device} cannot be converted to ${kind}`);
  return `${tag}=${value}`;
}

/** The device may be mounted under any of its names. */
export async function isMountOf(
  ctx: Context,
  mount: ActiveMount,
  device: string,
  opts: readonly string[],
): Promise<boolean> {
  if (opts.includes('bind') || opts.includes('rbind')) {
    const [source, target] = [statOf(device), statOf(mount.name)];
    if (!source) throw new CommandError(`${device} does not exist`);
    return source.dev === target?.dev && source.ino === target.ino;
  }
  const wanted = await resolveDevice(ctx, device.replace(/^\w+#/, ''));
  // A false answer would cause an unmount, with nothing to mount afterwards.
  if (wanted === undefined) throw new CommandError(`Unable to find device with ${device}.`);
  const backingFile = new HostFiles().text(`/sys/block/${basename(mount.device)}/loop/backing_file`);
  const names = [mount.device, (await resolveDevice(ctx, mount.device)) ?? '', backingFile].filter(Boolean);
  if (names.map(withoutTrailingSlashes).includes(withoutTrailingSlashes(wanted))) return true;
  const node = wanted.startsWith('/dev/') ? statOf(wanted) : undefined;
  return node?.isBlockDevice() === true && node.rdev === statOf(mount.name)?.dev;
}

export async function mount(ctx: Context, a: MountRequest, again = false): Promise<void> {
  if (a.mkmnt && !statOf(a.name)) makeFolders(a.name);
  // mount.cifs also reads the password from its environment, where other users cannot see it.
  const secret = /^(cifs|smb3)$/.test(a.fstype) ? a.opts.find((opt) => /^pass(word)?=/.test(opt)) : undefined;
  const opts = [...flag('remount', again), ...a.opts.filter((opt) => opt !== secret)].join(',');
  const how =
    a.device === null ? ['--'] : [...option('-o', opts || null), ...option('-t', a.fstype || null), '--', a.device];
  const env = secret === undefined ? undefined : { PASSWD: secret.replace(/^\w+=/, '') };
  await runTool(ctx, ['mount', ...how, a.name], { env, login: await loginOf(ctx, a.user) });
}

export async function unmount(ctx: Context, name: string, user: string | null, lazy = false): Promise<void> {
  await runTool(ctx, ['umount', ...flag('-l', lazy), '--', name], { login: await loginOf(ctx, user) });
}

/** The active swap areas are keyed by path, and have Salt's fields. */
export function activeSwaps(host: HostFiles = new HostFiles()): Map<string, Dict> {
  const rows = host.rows('/proc/swaps').slice(1);
  return new Map(
    rows.map(([name = '', type, size, used, priority]) => [unescaped(name), dict({ type, size, used, priority })]),
  );
}

export async function swapAt(ctx: Context, device: string): Promise<Dict | undefined> {
  return activeSwaps().get((await resolveDevice(ctx, device)) ?? '');
}
