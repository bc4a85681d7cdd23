import { connectToMaster } from '../client/connect.js';
import type { Opts } from '../config/opts.js';
import type { Fleet } from '../plugin/fleet.js';
import type { CommandLine, FlagTable } from './flags/flags.js';

export const EAUTH_FLAGS = {
  auth: {
    short: 'a',
    aliases: ['eauth', 'external-auth'],
    value: 'NAME',
    summary: 'Log in through external_auth: file, ldap, pam or sharedsecret.',
  },
  'make-token': { short: 'T', summary: 'Keep the login, so that later commands need no password.' },
  username: { value: 'NAME', summary: 'The user to log in as. Asked for if it is left out.' },
  password: { value: 'TEXT', summary: 'Asked for if it is left out, which is safer: other users can see this flag.' },
} as const satisfies FlagTable;

export type EauthLine = Pick<CommandLine<keyof typeof EAUTH_FLAGS>, 'has' | 'text'>;

/** Does a command's work as the user whom its flags or a saved token name, or else as this account. */
export async function withFleet(
  line: EauthLine,
  opts: Opts,
  signal: AbortSignal,
  work: (fleet: Fleet, via: 'account' | 'external_auth') => Promise<number>,
): Promise<number> {
  const flagged = Object.keys(EAUTH_FLAGS).some((flag) => line.has(flag as keyof typeof EAUTH_FLAGS));
  if (flagged || opts.get('external_auth').size > 0) {
    const { asExternalUser } = await import('./eauth.js');
    const status = await asExternalUser(line, opts, (fleet) => work(fleet, 'external_auth'), signal);
    if (status !== undefined) return status;
  }
  return work(await connectToMaster(opts, { signal }), 'account');
}
