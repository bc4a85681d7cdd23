import { existsSync, lchownSync, lstatSync, mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Opts } from '../config/opts.js';
import { auditLogPath } from '../config/paths.js';
import { requireWritableFolder } from '../config/start-check.js';
import type { OptionOf } from '../config/table.js';
import { ConfigError } from '../core/errors.js';
import { isNoRoom } from '../core/full-disk.js';
import { isLogUrl } from '../core/syslog-address.js';
import { findUser, groupIdsOf, type User } from '../system/passwd.js';

const DAEMON_FOLDERS: readonly OptionOf<string>[] = ['pki_dir', 'cachedir', 'sock_dir'];

/** Becomes the account that the `user` option names, first handing it the folders that it will write to. */
export async function runAsConfiguredUser(
  opts: Opts,
  folders: readonly OptionOf<string>[] = DAEMON_FOLDERS,
): Promise<void> {
  const user = await handOverFolders(opts, folders);
  if (user) await become(user);
}

/** Returns the account that was given the folders and the logs, unless it is this one. */
export async function handOverFolders(
  opts: Opts,
  folders: readonly OptionOf<string>[] = DAEMON_FOLDERS,
): Promise<User | undefined> {
  const user = await userToBecome(opts);
  if (!user) return undefined;
  for (const option of folders) {
    unlessNoRoom(() => {
      mkdirSync(opts.get(option), { recursive: true });
      handOver(opts.get(option), user);
    });
  }
  unlessNoRoom(() => handOverLogFile(opts.get('log_file'), user, 0o640));
  // salt-api may have an account of its own, which must not be able to change the audit log.
  if (folders.length > 0) unlessNoRoom(() => handOverLogFile(auditLogPath(opts), user, 0o600));
  return user;
}

/** Becomes an account for one run, and hands it nothing: it would keep the keys, and code that root runs. */
export async function runOnceAsUser(opts: Opts): Promise<void> {
  const user = await userToBecome(opts);
  if (user) await become(user);
}

/** The options whose folders a start as root has yet to make, or to hand to the daemon's user. */
export function foldersOfRoot(opts: Opts): OptionOf<string>[] {
  return DAEMON_FOLDERS.filter((option) => !existsSync(opts.get(option)) || lstatSync(opts.get(option)).uid === 0);
}

/** Fails as `runAsConfiguredUser` would, but makes nothing. Returns the function that becomes the user, if need be. */
export async function checkConfiguredUser(opts: Opts): Promise<(() => Promise<void>) | undefined> {
  const user = await userToBecome(opts);
  if (!user) return undefined;
  for (const option of ['log_file', 'audit_log'] as const) {
    const path = option === 'audit_log' ? auditLogPath(opts) : opts.get(option);
    if (path && !isLogUrl(path)) requireWritableFolder(dirname(path), option);
  }
  return () => become(user);
}

/** The master's user could point its folders anywhere, so root works in them with only that user's rights. */
export async function whileOwnerOfKeys<T>(opts: Opts, work: () => Promise<T>): Promise<T> {
  const handedOver = process.geteuid?.() === 0 && statSync(opts.get('pki_dir'), { throwIfNoEntry: false })?.uid;
  const user = handedOver ? await userToBecome(opts) : undefined;
  if (!user) return work();
  const [gid, groups] = [process.getegid?.() ?? 0, process.getgroups?.() ?? []];
  process.setgroups?.(await groupIdsOf(user));
  process.setegid?.(user.gid);
  process.seteuid?.(user.uid);
  try {
    return await work();
  } finally {
    process.seteuid?.(0);
    process.setegid?.(gid);
    process.setgroups?.(groups);
  }
}

export async function configuredUser(opts: Opts): Promise<User | undefined> {
  const name = opts.get('user');
  const user = name ? await findUser(name) : undefined;
  if (name && !user) throw new ConfigError(`The user '${name}', named by the option 'user', does not exist.`);
  return user;
}

async function userToBecome(opts: Opts): Promise<User | undefined> {
  const name = opts.get('user');
  const current = process.geteuid?.();
  if (name === 'root' && current === 0) return undefined;
  const user = await configuredUser(opts);
  if (!user || user.uid === current) return undefined;
  if (current !== 0) throw new ConfigError(`The option 'user' is '${name}', and only root can become another user.`);
  return user;
}

async function become(user: User): Promise<void> {
  process.setgroups?.(await groupIdsOf(user));
  process.setgid?.(user.gid);
  process.setuid?.(user.uid);
  Object.assign(process.env, { HOME: user.home, USER: user.name, LOGNAME: user.name });
}

/** A full disk must not keep a daemon down. Whatever needs the path reports it later. */
function unlessNoRoom(work: () => void): void {
  try {
    work();
  } catch (error) {
    if (!isNoRoom(error)) throw error;
  }
}

/** Only what root owns is entered, and from the inside out, so the user has had no chance to plant a link in it. */
function handOver(path: string, user: User): void {
  const stats = lstatSync(path);
  if (stats.uid !== 0) return;
  if (stats.isDirectory()) for (const name of readdirSync(path)) handOver(join(path, name), user);
  lchownSync(path, user.uid, user.gid);
}

function handOverLogFile(path: string | undefined, user: User, mode: number): void {
  if (path === undefined || isLogUrl(path)) return;
  mkdirSync(dirname(path), { recursive: true });
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats) writeFileSync(path, '', { flag: 'wx', mode });
  if (!stats || (stats.isFile() && stats.nlink === 1)) lchownSync(path, user.uid, user.gid);
}
