import { BoundedCache } from '../../../core/bounded-cache.js';
import type { BusEvent } from '../../../protocol/events/bus.js';
import { Dict } from '../../../value/value.js';
import type { AclGrant, EauthUser } from '../acl/grants.js';
import { permitsOnMaster } from '../acl/rules.js';

const ALL_EVENTS = '@events';
const JOB_TAG = /^salt\/(job|run|wheel|batch|state_result)\/([^/]+)/;
const JOB_LOOKUPS = ['jobs.list_job', 'jobs.lookup_jid', 'jobs.print_job'];
const REMEMBERED_JOBS = 10_000;

type EventFilter = (event: BusEvent) => boolean;

/**
 * Returns the test of which events a user may read. `insecure` is the option `events_insecure_auth`, and `ownJobs`
 * comes from `jobsOf`.
 */
export function eventView(
  member: EauthUser,
  held: readonly AclGrant[],
  insecure: boolean,
  ownJobs: EventFilter,
): EventFilter {
  const entries = held.flatMap((grant) => grant.entries);
  if (entries.some((entry) => entry === ALL_EVENTS || (entry instanceof Dict && entry.has(ALL_EVENTS)))) {
    return () => true;
  }
  // With a shared secret and a glob, a user chooses any name, such as root.
  const isNamed = member.eauth !== 'sharedsecret' || held.some(({ holder }) => holder === member.name);
  const isOwn = isNamed ? ownJobs : () => false;
  if (!insecure) return isOwn;
  const rules = held.flatMap((grant) => grant.rules);
  if (JOB_LOOKUPS.some((fun) => rules.some((rule) => permitsOnMaster(rule, { client: 'runner', fun, arg: [] })))) {
    return () => true;
  }
  const runsAnything = entries.includes('.*');
  return (event) => {
    const kind = JOB_TAG.exec(event.tag)?.[1];
    return kind === undefined || (runsAnything && kind !== 'run' && kind !== 'wheel') || isOwn(event);
  };
}

export function jobsOf(user: string): EventFilter {
  // A job's progress, and an older minion's return, do not name its user.
  const own = new BoundedCache<string, true>(REMEMBERED_JOBS);
  return ({ tag, data }) => {
    const [, kind, jid] = JOB_TAG.exec(tag) ?? [];
    if (jid === undefined) return false;
    if (data.get('user') !== user) return own.get(jid) ?? false;
    // Only the master's own word opens a whole job: a minion can put any user in its return.
    if (tag === `salt/${kind}/${jid}/new`) own.set(jid, true);
    return true;
  };
}
