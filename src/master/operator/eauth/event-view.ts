import { BoundedCache } from '../../../core/bounded-cache.js';
import type { BusEvent } from '../../../protocol/events/bus.js';
import type { EauthUser, Grants } from '../acl/grants.js';
import { permitsOnMaster } from '../acl/rules.js';

const JOB_TAG = /^salt\/(job|run|wheel|batch|state_result)\/([^/]+)/;
const REMEMBERED_JOBS = 10_000;

/** Returns the test of which events a user may read. Other users' jobs pass only if the user's rules reach that far. */
export function eventView(grants: Grants, member: EauthUser): (event: BusEvent) => boolean {
  const held = grants.of(member);
  const looksUp = (fun: string): boolean =>
    held.some(({ rules }) => rules.some((rule) => permitsOnMaster(rule, { client: 'runner', fun, arg: [] })));
  if (['jobs.list_job', 'jobs.lookup_jid', 'jobs.print_job'].some(looksUp)) return () => true;
  const runsAnything = held.some(({ entries }) => entries.includes('.*'));
  // With a shared secret and a glob, a user chooses any name, such as root.
  const isNamed = member.eauth !== 'sharedsecret' || held.some(({ holder }) => holder === member.name);
  // A job's progress, and an older minion's return, do not name its user.
  const own = new BoundedCache<string, true>(REMEMBERED_JOBS);
  return ({ tag, data }) => {
    const [, kind, jid] = JOB_TAG.exec(tag) ?? [];
    if (jid === undefined || (runsAnything && kind !== 'run' && kind !== 'wheel')) return true;
    if (!isNamed) return false;
    if (data.get('user') !== member.name) return own.get(jid) ?? false;
    // Only the master's own word opens a whole job: a minion can put any user in its return.
    if (tag === `salt/${kind}/${jid}/new`) own.set(jid, true);
    return true;
  };
}
