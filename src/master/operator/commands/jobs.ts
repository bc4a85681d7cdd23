import { ArgumentError } from '../../../core/errors.js';
import { isJid, jidAt } from '../../../core/jid.js';
import { parseWireArgs } from '../../../plugin/wire-args.js';
import { numberField, textField } from '../../../protocol/operator/messages.js';
import type { JobSummary, Store, WaitingFilter, WaitingJob } from '../../../store/store.js';
import { equal } from '../../../value/compare.js';
import { fnmatch } from '../../../value/glob.js';
import { str } from '../../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../../value/value.js';
import type { MasterCore } from '../../auth/core.js';
import { type Caller, refusal } from '../../jobs/caller.js';
import { listOf } from '../../jobs/calls.js';
import { FIND_JOB } from '../../jobs/probes.js';
import { type Targets, targetOf } from '../../jobs/targets.js';
import type { Presence } from '../../presence/presence.js';
import type { Batches } from '../../runners/batches.js';
import type { Runs } from '../../runners/runs.js';
import type { Acl } from '../acl/authorise.js';
import { BATCH_COMMANDS } from './batches.js';
import { clearMinionData, readMine, readMinionData } from './minions.js';
import { beginRun, callOnMaster, endRun, fireEvent, followEvents } from './runners.js';

/** A list that can be long is given an item at a time, so that the master never holds all of it. */
export type Answer = Promise<Value> | AsyncIterable<Value>;

export interface CommandParts extends Pick<MasterCore, 'log' | 'bus' | 'keyStore' | 'accepted'> {
  readonly store: Store;
  readonly targets: Targets;
  readonly presence: Presence;
  readonly authoriser: Acl;
  readonly runs: Runs;
  readonly batches: Batches;
}

type Command = (parts: CommandParts, caller: Caller, body: Dict, signal: AbortSignal) => Answer;

const COMMANDS: ReadonlyMap<string, Command> = new Map<string, Command>([
  ['jobs.get', getJob],
  ['jobs.returns', jobReturns],
  ['jobs.find', findJobs],
  ['waiting.list', listWaiting],
  ['waiting.cancel', cancelWaiting],
  ['minions.match', forAdministrator(matchMinions)],
  ['minions.presence', forAdministrator(listPresence)],
  ['minions.remove', forAdministrator(removeKeys)],
  ['minions.data', forAdministrator(readMinionData, "read minions' data")],
  ['minions.clear', forAdministrator(clearMinionData, "clear minions' data")],
  ['mine.get', forAdministrator(readMine, 'read the mine')],
  ['runs.list', forAdministrator(async ({ runs }) => runs.inProgress(), 'list the runners in progress')],
  ['runs.call', callOnMaster],
  ['runs.begin', forAdministrator(beginRun, 'record a runner')],
  ['runs.end', forAdministrator(endRun, 'record a runner')],
  ['events.follow', forAdministrator(followEvents, 'follow events')],
  ['events.fire', forAdministrator(fireEvent, 'fire events')],
  ...BATCH_COMMANDS,
]);

/** What `Fleet.ask` reaches. A caller under an ACL sees only their own jobs. */
export function answer(parts: CommandParts, caller: Caller, name: string, body: Dict, signal: AbortSignal): Answer {
  parts.authoriser.admit(caller);
  const command = COMMANDS.get(name);
  if (!command) throw new ArgumentError(`The master has no command '${name}'. Is it an older release?`);
  return command(parts, caller, body, signal);
}

function forAdministrator(command: Command, deed = 'list or remove minions'): Command {
  return (parts, caller, body, signal) => {
    if (caller.via !== 'admin') throw refusal(`only the master's administrator may ${deed}`);
    return command(parts, caller, body, signal);
  };
}

function maySee(caller: Caller, job: JobSummary | undefined): job is JobSummary {
  // A name in external_auth is no proof of being the local user of that name.
  return job !== undefined && (caller.via === 'admin' || (caller.via === 'publisher_acl' && job.user === caller.user));
}

function jidIn(body: Dict): string {
  const jid = str(body.get('jid') ?? null);
  if (!isJid(jid)) throw new ArgumentError(`'${jid}' is not a job ID, which has 20 digits.`);
  return jid;
}

async function getJob({ store }: CommandParts, caller: Caller, body: Dict): Promise<Value> {
  const job = await store.jobs.get(jidIn(body));
  return job && maySee(caller, job) ? withMetadata(job.load).set('minions', [...job.minions]) : null;
}

async function* jobReturns({ store }: CommandParts, caller: Caller, body: Dict): AsyncGenerator<Value> {
  const jid = jidIn(body);
  if (!maySee(caller, await store.jobs.get(jid))) return;
  for await (const { id, load } of store.jobs.returns(jid)) yield [id, load];
}

/** Publish loads, newest first. */
async function* findJobs({ store }: CommandParts, caller: Caller, body: Dict): AsyncGenerator<Value> {
  const [since, until, failed] = [numberField(body, 'since'), numberField(body, 'until'), body.get('failed')];
  let room = numberField(body, 'limit') ?? Number.POSITIVE_INFINITY;
  const found = store.jobs.find({
    minion: textField(body, 'minion'),
    user: textField(body, 'user'),
    failed: typeof failed === 'boolean' ? failed : undefined,
    fromJid: since === undefined ? undefined : jidAt(since),
    toJid: until === undefined ? undefined : `${jidAt(until).slice(0, -3)}999`,
  });
  for await (const job of found) {
    if (room <= 0) return;
    if (!maySee(caller, job) || !fitsSearch(job, body)) continue;
    room--;
    yield withMetadata(job.load);
  }
}

function fitsSearch({ fun, load }: JobSummary, search: Dict): boolean {
  const anyFits = (field: string, names: readonly Value[]): boolean =>
    sequenceOf(search.get(field))?.some((pattern) => names.some((name) => fnmatch(str(name), str(pattern)))) ?? true;
  if (fun === FIND_JOB && search.get('without_find_job') === true) return false;
  if (!anyFits('functions', fun.split(',')) || !anyFits('targets', listOf(load.get('tgt') ?? null))) return false;
  const [wanted, metadata] = [search.get('metadata'), withMetadata(load).get('metadata')];
  if (!(wanted instanceof Dict)) return true;
  return (
    metadata instanceof Dict &&
    [...wanted].some(([key, value]) => metadata.has(key) && equal(metadata.get(key) ?? null, value))
  );
}

/** Salt takes a job's metadata from its keyword arguments when the load has none. */
function withMetadata(load: Dict): Dict {
  const metadata = load.get('metadata') ?? parseWireArgs(sequenceOf(load.get('arg')) ?? []).kwargs.get('metadata');
  return metadata === undefined ? load : load.set('metadata', metadata);
}

function waitingFilter(body: Dict): WaitingFilter {
  return { jid: body.has('jid') ? jidIn(body) : undefined, id: textField(body, 'minion') };
}

/** Each job that the caller may see, with its places in minions' lines. */
async function* waitingByJob(
  store: Store,
  caller: Caller,
  filter: WaitingFilter,
): AsyncGenerator<[JobSummary, WaitingJob[]]> {
  const byJob = new Map<string, WaitingJob[]>();
  for (const place of await store.waiting.list(filter)) {
    if (place.expires > Date.now() && !place.delivered)
      byJob.get(place.jid)?.push(place) ?? byJob.set(place.jid, [place]);
  }
  for (const [jid, places] of byJob) {
    const job = await store.jobs.get(jid);
    if (maySee(caller, job)) yield [job, places];
  }
}

async function* listWaiting({ store }: CommandParts, caller: Caller, body: Dict): AsyncGenerator<Value> {
  for await (const [{ load }, places] of waitingByJob(store, caller, waitingFilter(body))) {
    yield withMetadata(load)
      .set(
        'waiting',
        places.map(({ id }) => id),
      )
      .set('expires', places[0]?.expires ?? null);
  }
}

/** Gives the minions that no longer wait, by job. */
async function cancelWaiting({ store, log }: CommandParts, caller: Caller, body: Dict): Promise<Value> {
  const filter = waitingFilter(body);
  const cancelled = new Dict();
  for await (const [{ jid }] of waitingByJob(store, caller, filter)) {
    const ids = (await store.waiting.cancel({ ...filter, jid })).map(({ id }) => id);
    if (ids.length === 0) continue;
    log.info(`User ${caller.user} cancelled job ${jid} for ${ids.length} waiting minions`);
    cancelled.set(jid, ids);
  }
  return cancelled;
}

async function matchMinions({ targets }: CommandParts, _: Caller, body: Dict): Promise<Value> {
  return [...(await targets.resolve(targetOf(body))).minions];
}

async function listPresence({ accepted, presence }: CommandParts): Promise<Value> {
  return new Dict(
    accepted.ids().map((id) => [id, dict({ whereabouts: presence.whereabouts(id), last_seen: presence.lastSeen(id) })]),
  );
}

async function removeKeys({ keyStore, accepted, bus }: CommandParts, _: Caller, body: Dict): Promise<Value> {
  for (const id of listOf(body.get('ids') ?? null).map(str)) {
    if (!accepted.has(id) || !(await keyStore.remove('accepted', id))) continue;
    bus.fire('salt/key', dict({ result: true, act: 'delete', id }));
  }
  return null;
}
