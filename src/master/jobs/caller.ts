import { DeniedError } from '../../core/errors.js';
import type { MasterCall, Target } from '../../plugin/fleet.js';
import { str } from '../../value/repr.js';
import { type Dict, dict } from '../../value/value.js';
import { listOf, type PublishedCall } from './calls.js';
import type { Resolved } from './targets.js';

/** Someone whose identity is proved. A new way to log in adds a `via`, and its rules in `Acl`. */
export interface Caller {
  /** The name that jobs record, such as `alice` or `sudo_alice`. */
  readonly user: string;
  /** The source of the caller's rights. */
  readonly via: 'admin' | 'publisher_acl' | 'external_auth' | 'peer' | 'peer_run';
  /** The name to look up in that source. */
  readonly name: string;
  /** The section of `external_auth` that accepted the login, and the groups that it gave. */
  readonly eauth?: string;
  readonly groups?: readonly string[];
  /** Who used sudo to become the master's own user, for the audit log. */
  readonly sudoer?: string;
  /** The reactions that led to what this caller does, if any. */
  readonly cause?: string;
  /** A job that this very login is known to have started. */
  readonly ownJob?: string;
}

/** Returns a caller with the master's own rights, for a user who is already authorised or for the master's config. */
export function administratorAs(user: string): Caller {
  return { user, via: 'admin', name: user };
}

export function writeCaller(caller: Caller): Dict {
  return dict({ ...caller, groups: caller.groups && [...caller.groups] });
}

export function readCaller(fields: Dict): Caller {
  const text = (name: string): string => str(fields.get(name) ?? '');
  const via = (['admin', 'external_auth'] as const).find((known) => known === text('via')) ?? 'publisher_acl';
  const groups = listOf(fields.get('groups') ?? null).map(str);
  return { user: text('user'), via, name: text('name'), eauth: text('eauth'), groups };
}

export interface Authorised extends Resolved {
  /** The caller may reach these minions and no other, so the job must name them. */
  readonly restricted: boolean;
}

/** The check that every job, runner and wheel function passes before it starts. Both methods throw a refusal. */
export interface Authoriser {
  /** Returns the minions that the job goes to, if every call is allowed on every one of them. */
  authorise(caller: Caller, calls: readonly PublishedCall[], target: Target): Promise<Authorised>;
  authoriseOnMaster(caller: Caller, call: MasterCall): void;
}

/** The message starts with Salt's own words, which scripts look for. */
export function refusal(reason: string): DeniedError {
  return new DeniedError(`Authorization error occurred. Reason: ${reason}.`);
}
