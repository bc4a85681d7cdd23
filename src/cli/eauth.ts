import { accessSync, constants, readFileSync } from 'node:fs';
import { homedir, userInfo } from 'node:os';
import { type LoggedIn, logIn, resumeSession, whileLoggedIn } from '../client/login.js';
import type { Opts } from '../config/opts.js';
import { personalPath } from '../config/personal.js';
import { writeAtomic } from '../core/atomic-write.js';
import { DeniedError, errorCode } from '../core/errors.js';
import type { Fleet } from '../plugin/fleet.js';
import type { Login } from '../protocol/operator/commands.js';
import { operatorFiles } from '../protocol/operator/location.js';
import { UsageError } from './flags/flags.js';
import type { EauthLine } from './identity.js';
import { prompt } from './prompt.js';

/** Does the work as whoever the flags or a saved token name. If they name nobody, it returns undefined. */
export async function asExternalUser(
  line: EauthLine,
  opts: Opts,
  work: (fleet: Fleet) => Promise<number>,
  signal: AbortSignal,
): Promise<number | undefined> {
  const eauth = line.text('auth');
  if (eauth === undefined) {
    const stray = (['make-token', 'username', 'password'] as const).find((flag) => line.has(flag));
    if (stray) throw new UsageError(`--${stray} needs --auth, as in: -a pam`);
    const saved = isAdministrator(opts) ? undefined : await savedSession(opts, signal);
    return saved && work(saved.fleet);
  }
  const saved = line.has('make-token') || line.has('password') ? undefined : await savedSession(opts, signal);
  if (saved?.session.eauth === eauth && saved.session.name === (line.text('username') ?? saved.session.name)) {
    return work(saved.fleet);
  }
  const login = await askForLogin(eauth, line, signal);
  if (!line.has('make-token')) return whileLoggedIn(opts, login, ({ fleet }) => work(fleet), signal);
  const { session, fleet } = await logIn(opts, login, signal);
  await writeAtomic(tokenFile(opts), session.token, { mode: 0o600 });
  return work(fleet);
}

async function askForLogin(eauth: string, line: EauthLine, signal: AbortSignal): Promise<Login> {
  const username = line.text('username') ?? ((await prompt('username: ', 'shown', signal)) || userInfo().username);
  return { eauth, username, password: line.text('password') ?? (await prompt('password: ', 'hidden', signal)) };
}

function isAdministrator(opts: Opts): boolean {
  try {
    accessSync(operatorFiles(opts).adminSecret, constants.R_OK);
    return true;
  } catch {
    return false;
  }
}

/** The token is kept where Salt's commands keep it. */
function tokenFile(opts: Opts): string {
  const named = opts.get('token_file');
  return named?.replace(/^~(?=\/)/, homedir) ?? personalPath('salt_token');
}

async function savedSession(opts: Opts, signal: AbortSignal): Promise<LoggedIn | undefined> {
  try {
    return await resumeSession(opts, readFileSync(tokenFile(opts), 'utf8').trim(), signal);
  } catch (error) {
    if (error instanceof DeniedError || errorCode(error) === 'ENOENT' || errorCode(error) === 'EACCES')
      return undefined;
    throw error;
  }
}
