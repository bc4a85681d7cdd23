import { randomUUID } from 'node:crypto';
import { bundlePath } from '../../core/bundle.js';
import { CommandError } from '../../core/errors.js';
import { type LaunchOptions, runProgram } from '../../core/process.js';
import type { Context } from '../../plugin/context.js';
import { findGroup, findUser, groupIdsOf, type User } from '../passwd.js';
import { which } from '../which.js';

export type Environment = Record<string, string>;

/** Who a command runs as. */
export interface RunAs {
  readonly user: User;
  readonly gid: number;
  readonly groups: number[];
}

export interface RunAsRequest {
  readonly argv: readonly string[];
  readonly env: Environment;
  readonly uid: number;
  readonly gid: number;
  readonly groups: number[];
}

const LOGIN_TIMEOUT_MS = 10_000;
const LOGIN_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

function isRoot(): boolean {
  return process.geteuid?.() === 0;
}

export async function resolveIdentity(runas: string | null, groupName: string | null): Promise<RunAs | undefined> {
  if (!runas && !groupName) return undefined;
  const user = await findUser(runas || (process.geteuid?.() ?? 0));
  if (!user) throw new CommandError(`User '${runas}' is not available`);
  const gid = groupName ? (await findGroup(groupName))?.gid : user.gid;
  if (gid === undefined) throw new CommandError(`Group '${groupName}' is not available`);
  if (!isRoot() && (user.uid !== process.geteuid?.() || (groupName && gid !== process.getegid?.()))) {
    throw new CommandError('Only a minion that runs as root can run a command as another user or group');
  }
  return { user, gid, groups: await groupIdsOf(user) };
}

/** What to start so that `argv` runs with this identity. */
export function launchAs(
  identity: RunAs | undefined,
  argv: readonly string[],
  env: Environment,
): { readonly argv: readonly string[] } & LaunchOptions {
  if (!identity || !isRoot()) return { argv, env };
  const { user, gid, groups } = identity;
  if (groups.every((group) => group === gid)) return { argv, env, uid: user.uid, gid };
  const launch: RunAsRequest = { argv, env, uid: user.uid, gid, groups };
  return { argv: [process.execPath, bundlePath('run-as')], env: { SALTPAN_LAUNCH: JSON.stringify(launch) } };
}

/** The variables that the user has after logging in, their profile included. */
export async function loginEnvironment(ctx: Context, identity: RunAs, shell: string): Promise<Environment> {
  const { name, home } = identity.user;
  const account = { HOME: home, USER: name, LOGNAME: name };
  const initial = { ...account, SHELL: shell, PATH: LOGIN_PATH };
  const marker = randomUUID();
  const script = `echo ${marker}; env -0; echo ${marker}`;
  // `su` adds what PAM provides, such as /etc/environment, but only root may use it without a password.
  const su = isRoot() ? which('su') : undefined;
  const { argv, ...options } = su
    ? { argv: [su, '-s', shell, '-c', script, '-', name], env: initial }
    : launchAs(identity, [shell, '-l', '-c', script], initial);
  const { stdout } = await runProgram(argv, { ...options, cwd: '/', timeoutMs: LOGIN_TIMEOUT_MS, signal: ctx.signal });
  const [, listing, after] = stdout.toString('utf8').split(`${marker}\n`);
  if (listing === undefined || after === undefined) {
    ctx.log.warn(`The login environment of the user '${name}' could not be read, so a minimal one is used.`);
    return initial;
  }
  const pairs = listing.split('\0').flatMap((entry) => {
    const equals = entry.indexOf('=');
    return equals > 0 ? [[entry.slice(0, equals), entry.slice(equals + 1)]] : [];
  });
  return { ...Object.fromEntries(pairs), ...account };
}
