import type { Opts } from '../config/opts.js';
import { DeniedError } from '../core/errors.js';
import type { Fleet } from '../plugin/fleet.js';
import {
  CLOSE_SESSION,
  GET_SESSION,
  type Login,
  type LoginSession,
  OPEN_SESSION,
} from '../protocol/operator/commands.js';
import { connectToMaster } from './connect.js';

const LONGEST_FIELD = 1024;

/** The master as the holder of a token sees it. The rights of this process's own account play no part. */
export interface LoggedIn {
  readonly session: LoginSession;
  readonly fleet: Fleet & { close(): void };
}

export async function logIn(opts: Opts, login: Login, signal?: AbortSignal): Promise<LoggedIn> {
  checkLengths(login.eauth, login.username, login.password);
  const guest = await connectToMaster(opts, { guest: true, signal });
  const session = await guest.ask(OPEN_SESSION, login);
  return { session, fleet: await connectToMaster(opts, { token: session.token, signal }) };
}

/** Throws a DeniedError unless the master takes the token. */
export async function resumeSession(opts: Opts, token: string, signal?: AbortSignal): Promise<LoggedIn> {
  checkLengths(token);
  const fleet = await connectToMaster(opts, { token, signal });
  return { session: await fleet.ask(GET_SESSION, {}), fleet };
}

/** Revokes the token. */
export async function logOut({ fleet }: LoggedIn): Promise<void> {
  await fleet.ask(CLOSE_SESSION, {});
}

/** Logs in for one piece of work. */
export async function whileLoggedIn<T>(
  opts: Opts,
  login: Login,
  work: (user: LoggedIn) => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  const user = await logIn(opts, login, signal);
  try {
    return await work(user);
  } finally {
    // Nobody else has seen this token, so one that cannot be revoked may be left to expire.
    await logOut(user).catch(() => {});
  }
}

function checkLengths(...fields: readonly string[]): void {
  if (fields.some((field) => Buffer.byteLength(field) > LONGEST_FIELD)) {
    throw new DeniedError(`Authentication failure: a name, password or token is over ${LONGEST_FIELD} bytes long.`);
  }
}
