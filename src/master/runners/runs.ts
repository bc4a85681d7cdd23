import { AuditLog } from '../../client/audit.js';
import type { LiveConfig } from '../../config/live.js';
import type { Opts } from '../../config/opts.js';
import { RefusedError } from '../../core/errors.js';
import type { JidSource } from '../../core/jid.js';
import { isAlive } from '../../core/live-process.js';
import type { Logger } from '../../core/logger.js';
import type { CallResult, MasterCall } from '../../plugin/fleet.js';
import { parseWireArgs } from '../../plugin/wire-args.js';
import type { EventBus } from '../../protocol/events/bus.js';
import type { JobStore } from '../../store/tables/jobs.js';
import { Dict, dict } from '../../value/value.js';
import { auditedCall } from '../jobs/audited-calls.js';
import type { Authoriser, Caller } from '../jobs/caller.js';
import { RunnerProcesses } from './processes.js';
import { recordedArguments, withoutPrivateKeys } from './secrets.js';

/**
 * The answers to these queries are only for the caller who waits. Copies of stored jobs would fill the disk under a
 * dashboard's polling, and pillar and the master's config would reach everyone who may read events.
 */
const PRIVATE_QUERIES: readonly string[] = [
  ...['jobs.list_job', 'jobs.list_jobs', 'jobs.list_jobs_filter', 'jobs.lookup_jid', 'jobs.print_job', 'jobs.last_run'],
  ...[
    'pillar.explain',
    'pillar.show_pillar',
    'pillar.show_pillar_cache',
    'cache.pillar',
    'cache.fetch',
    'config.get',
    'test.get_opts',
    'config.values',
    'pillar_roots.read',
    'sdb.get',
    'sdb.set',
    'sdb.get_or_set_hash',
    'vault.get_config',
    'vault.generate_new_token',
    'vault.generate_token',
  ],
];
const NOT_STORED = 'The answer to this query is not kept.';

interface RunParts {
  readonly opts: Opts;
  readonly config: LiveConfig;
  readonly log: Logger;
  readonly bus: EventBus;
  readonly store: JobStore;
  readonly authoriser: Authoriser;
  readonly jids: JidSource;
}

export interface StartedRun {
  readonly jid: string;
  /** Resolves once the result is stored and announced. It never rejects. */
  readonly result: Promise<CallResult>;
}

/** The one way in which the master runs a runner or wheel function for someone, and the record of all such jobs. */
export class Runs {
  readonly #processes: RunnerProcesses;
  readonly #audit: AuditLog;
  /** Every call that has begun and not ended, with the process that runs it. */
  readonly #begun = new Map<string, { readonly pid: number; readonly summary: Dict }>();
  readonly #running = new Set<Promise<unknown>>();

  constructor(private readonly parts: RunParts) {
    this.#processes = new RunnerProcesses(parts.config, parts.log);
    this.#audit = new AuditLog(parts.opts, parts.log);
  }

  /** Throws a RefusedError if the caller may not run it, or too many are in progress. */
  async start(caller: Caller, call: MasterCall, { awaited = false } = {}): Promise<StartedRun> {
    const { authoriser, opts } = this.parts;
    authoriser.authoriseOnMaster(caller, call);
    const limit = opts.get('runner_max_running');
    if (this.#running.size >= limit) {
      throw new RefusedError(`The master already runs ${limit} runners ('runner_max_running').`);
    }
    const begun = this.begin(caller, call);
    const result = begun.then((jid) => this.#run(caller, call, jid, awaited));
    const forget = (): boolean => this.#running.delete(result);
    this.#running.add(result);
    result.then(forget, forget);
    return { jid: await begun, result };
  }

  /** Records and announces the start of a call, wherever it runs, and returns its job ID. */
  async begin(caller: Caller, call: MasterCall, pid: number = process.pid): Promise<string> {
    const { jids, log, bus } = this.parts;
    // A query of the jobs is stored only at its end, so that it does not find itself.
    const storesNow = !call.fun.startsWith('jobs.');
    let jid = jids.next();
    while (storesNow && !(await this.#addJob(caller, call, jid))) jid = jids.next();
    log.child({ jid }).info(`User ${caller.user} started ${call.client} ${call.fun} with jid ${jid}`);
    const calls = [auditedCall({ fun: call.fun, arg: recordedArguments(call) })];
    this.#audit.record(call.client, caller, dict({ jid, calls }));
    this.#forgetDead();
    if (storesNow) this.#begun.set(jid, { pid, summary: describe(caller, call, jid).set('pid', pid) });
    bus.fire(tagOf(call, jid, 'new'), describe(caller, call, jid));
    return jid;
  }

  /** `awaited` says that the caller takes the result, and will not look it up later. */
  async end(caller: Caller, call: MasterCall, result: CallResult, awaited: boolean): Promise<void> {
    const { jid, value, retcode, success } = result;
    const { store, opts, bus } = this.parts;
    const stored =
      awaited && !result.threw && PRIVATE_QUERIES.includes(call.fun) ? NOT_STORED : withoutPrivateKeys(value);
    const data = describe(caller, call, jid).update(dict({ return: stored, success, retcode }));
    this.#begun.delete(jid);
    try {
      if (!opts.get('runner_returns')) return;
      await this.#addJob(caller, call, jid);
      const load = dict({ return: data, retcode, success });
      await store.addReturn({ jid, id: opts.get('id'), failed: !success, load });
    } finally {
      bus.fire(tagOf(call, jid, 'ret'), new Dict(data));
    }
  }

  inProgress(): Dict[] {
    this.#forgetDead();
    return Array.from(this.#begun.values(), ({ summary }) => summary);
  }

  /** Calls in progress are recorded as having failed. */
  async close(): Promise<void> {
    this.#processes.close();
    await Promise.allSettled(this.#running);
  }

  async #run(caller: Caller, call: MasterCall, jid: string, awaited: boolean): Promise<CallResult> {
    const outcome = await this.#processes.run(jid, caller, call);
    const result = { ...outcome, jid };
    await this.end(caller, call, result, awaited).catch((error) =>
      this.parts.log.child({ jid }).error(`The result of job ${jid} is not stored.`, error),
    );
    return result;
  }

  /** A `salt-run` that is killed never reports its end. */
  #forgetDead(): void {
    for (const [jid, { pid }] of this.#begun) if (pid !== process.pid && !isAlive(pid)) this.#begun.delete(jid);
  }

  /** Returns false if the ID is taken. */
  async #addJob({ user }: Caller, call: MasterCall, jid: string): Promise<boolean> {
    const { store, opts } = this.parts;
    if (!opts.get('runner_returns')) return true;
    const [fun, id] = [`${call.client}.${call.fun}`, opts.get('id')];
    const load = dict({ jid, fun, arg: recordedArguments(call), tgt: id, tgt_type: 'list', user });
    return store.add({ jid, fun, user, load, minions: [], openEnded: false });
  }
}

function tagOf({ client }: MasterCall, jid: string, stage: 'new' | 'ret'): string {
  return `salt/${client === 'wheel' ? 'wheel' : 'run'}/${jid}/${stage}`;
}

function describe({ user }: Caller, call: MasterCall, jid: string): Dict {
  const { client, fun } = call;
  const { args, kwargs } = parseWireArgs(recordedArguments(call));
  return dict({ fun: `${client}.${fun}`, jid, user, fun_args: [...args, ...(kwargs.size > 0 ? [kwargs] : [])] });
}
