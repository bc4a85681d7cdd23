import { loadGrains } from '../../builtin/grains/core/load.js';
import { messageOf, SaltError } from '../../core/errors.js';
import { JID_SLOTS, JidSource } from '../../core/jid.js';
import { compileTarget } from '../../languages/target/match.js';
import type { AskDaemon, Context, DaemonQuestion } from '../../plugin/context.js';
import { pack } from '../../protocol/codec.js';
import { DEADLINE_FIELD, KEPT_FIELD, NOT_RUN, OWN_JOB_FIELD, PROGRESS_COMMAND } from '../../protocol/extensions.js';
import type { Host } from '../../runtime/local.js';
import { controlsJobs, placeOfJob } from '../../runtime/placement.js';
import type { FunctionCall } from '../../runtime/run-function.js';
import type { PluginHost } from '../../tree/extensions/supervised/supervisor.js';
import { lazyCopy } from '../../value/lazy-dict.js';
import { str } from '../../value/repr.js';
import { type Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import type { Channel } from '../link/channel.js';
import { jobContext } from './execute.js';
import { failureOf, type Job, readJob } from './job.js';
import { JobLimit, MAX_UNFINISHED, OVER_THE_LIMIT } from './job-limit.js';
import { JobRunner } from './job-runner.js';
import type { Beginning, Journal } from './journal.js';
import type { Outbox } from './outbox.js';
import { JobReturners } from './returners.js';
import type { RunningJob } from './running.js';

/** A job that could not be recorded is asked for again after this long. */
const RETRY_MS = 5000;
/** Refusals wait in memory, so a larger one does not repeat the job's arguments. */
const LARGEST_REFUSAL_BYTES = 4096;
const UNRECORDED = `${NOT_RUN}the minion could neither write its journal nor reach the master.`;

/** The master that a job came from. */
export interface JobSource {
  readonly channel: Channel;
  readonly pillar: Dict;
  refreshPillar(signal: AbortSignal): Promise<void>;
  /** Asks our own master for the jobs that it still has for this minion. */
  pull(): void;
}

interface OwnJob extends FunctionCall {
  /** This says whether the master gets the result. */
  readonly reported: boolean;
  /** These fields are added to the job's load. */
  readonly fields?: Dict;
}

/** Answers a question that a job of this source asks. */
type Answer = (question: DaemonQuestion, body: Dict, source: JobSource, signal: AbortSignal) => Promise<Value>;

/** Decides which jobs this minion runs, and runs none twice. */
export class Dispatcher {
  readonly runner: JobRunner;
  /** The last daemon accepted these jobs, and stopped before they started. */
  readonly #inherited = new Map<string, RunningJob>();
  readonly #jids = new JidSource();
  readonly #limit = new JobLimit();
  readonly #returners: JobReturners;
  readonly #retries = new Map<JobSource, NodeJS.Timeout>();
  /** Whether each master's latest job may start. The next job waits for that answer, so jobs keep their order. */
  readonly #lastStart = new WeakMap<JobSource, Promise<boolean>>();
  #onSource: (source: JobSource) => void = () => {};
  readonly #firstSource = new Promise<JobSource>((resolve) => {
    this.#onSource = resolve;
  });
  #grainsRefreshes = 0;
  #grainsVersion = 0;
  #closed = false;

  constructor(
    private readonly host: Host,
    plugins: PluginHost,
    public grains: Dict,
    private readonly journal: Journal,
    readonly outbox: Outbox,
    private readonly answer: Answer,
  ) {
    this.runner = new JobRunner(host, outbox);
    this.#returners = new JobReturners(plugins);
    journal.onFinish = (jid) => this.#limit.release(jid);
    // Masters take the low slots, so a job of theirs in the same millisecond has another ID.
    this.#jids.slot = JID_SLOTS - 1;
  }

  /** Accounts for the jobs that the daemon before this one left without a result. */
  recover(): void {
    // Only a job's record has its arguments and returners, and the sweep removes it if the process has ended.
    const loads = new Map(this.unfinished().map((jid) => [jid, this.runner.running.loadOf(jid)]));
    const recover = (jid: string, master: string, load: Dict): void => {
      if (this.outbox.has(jid) || this.#inherited.has(jid)) return;
      this.runner
        .recover(jid, master, load)
        .then((failure) => failure && this.#returnInterrupted(load, failure))
        .catch((error) => this.host.log.child({ jid }).error(`Cannot find out what became of job ${jid}`, error));
    };
    for (const [jid, job] of this.runner.running.sweep()) {
      if (job.stage === 'waiting') this.#inherited.set(jid, job);
      // The minion's own jobs, such as scheduled ones, are not in the journal.
      else if (job.owed && !this.journal.has(jid)) recover(jid, job.master ?? '', job.load);
    }
    for (const [jid, { master, fun, user, refusal }] of this.journal.unfinished) {
      const [load, inherited] = [dict({ jid, fun, user }), this.#inherited.get(jid)];
      if (refusal !== undefined) {
        this.#limit.refuse(jid);
        this.outbox.addRefusal(jid, { master, fields: failureOf(load, refusal) });
      } else if (inherited) {
        // Waiting jobs resume in the journal's order, since their IDs come from their masters' clocks.
        this.#inherited.delete(jid);
        this.#inherited.set(jid, inherited);
      } else {
        this.#limit.force(jid);
        recover(jid, master, loads.get(jid) ?? load);
      }
    }
  }

  async #returnInterrupted(load: Dict, failure: Dict): Promise<void> {
    const job = readJob(dict({ arg: [] }).update(load));
    // A returner's settings may be in pillar.
    const source = await this.#firstSource;
    if (job) this.#returners.prepare(job, true, (signal) => this.contextFor(source, signal))?.(failure);
  }

  /** Starts the last daemon's waiting jobs that a master serves, now that its pillar has arrived. */
  resume(source: JobSource, serves: (master: string) => boolean): void {
    this.#onSource(source);
    for (const [jid, { load, master = '', owed = false }] of this.#inherited) {
      if (!serves(master)) continue;
      this.#inherited.delete(jid);
      const job = readJob(load);
      const answered = this.outbox.has(jid) || (this.journal.has(jid) && !this.journal.unfinished.has(jid));
      if (!job || answered) {
        this.runner.running.remove(jid);
        continue;
      }
      // A job that was accepted once is not refused now.
      const admission = this.journal.has(jid) ? this.#limit.admit(job) : 'now';
      if (admission === 'full') this.#limit.force(jid);
      void this.#launch(job, source, owed, admission instanceof Promise ? admission : undefined);
    }
  }

  unfinished(): string[] {
    return [...this.journal.unfinished.keys()];
  }

  matches(load: Dict, { pillar }: JobSource): boolean {
    const { opts, log } = this.host;
    const delimiter = str(load.get('delimiter') ?? ':');
    try {
      const options = { delimiter, nodegroups: opts.get('nodegroups') };
      const target = compileTarget(load.get('tgt') ?? null, str(load.get('tgt_type') ?? 'glob'), options);
      return target({ id: opts.get('id'), grains: this.grains, pillar }) === true;
    } catch (error) {
      if (!(error instanceof SaltError)) throw error;
      log.warn(`Ignored a job whose target cannot be read: ${error.message}`);
      return false;
    }
  }

  /** Says whether only a pull can show that this job is due: it is a kept one, or it may have run already. */
  mustBePulled(load: Dict): boolean {
    return isKept(load) || this.journal.mayHaveForgotten(str(load.get('jid') ?? null));
  }

  /**
   * Starts the job if it is for this minion and is new, or returns `objection` as its failure.
   * The answer says whether the master will get a result for it.
   */
  offer(load: Dict, source: JobSource, objection?: string): boolean {
    load.delete(DEADLINE_FIELD);
    const job = readJob(load);
    if (!job) this.host.log.warn('Ignored a publish that is not a well-formed job.');
    if (!job || this.#closed) return false;
    if (this.journal.has(job.jid)) return this.journal.unfinished.has(job.jid);
    if (!this.matches(load, source)) return false;
    const refusal = objection ?? unsupportedIn(load);
    // The master hands over one kept job at a time, so those are bounded without the limit.
    const exempt = isKept(load) || job.calls.every(controlsJobs);
    const admission = refusal !== undefined ? 'full' : exempt ? this.#limit.force(job.jid) : this.#limit.admit(job);
    if (admission === 'full') void this.#refuse(job, source, refusal ?? OVER_THE_LIMIT);
    else void this.#start(job, source, admission === 'now' ? undefined : admission);
    return true;
  }

  /** Runs a function of the minion's own accord. It is not journalled, and never rejects. */
  async runOwn({ fun, arg, reported, fields = dict() }: OwnJob, source: JobSource): Promise<void> {
    if (this.#closed) return;
    let jid = this.#jids.next();
    // The clock may have been set back since the last daemon ran.
    while (this.journal.has(jid) || this.outbox.has(jid)) jid = this.#jids.next();
    const load = dict({ jid, fun, arg: [...arg], [OWN_JOB_FIELD]: jid }).update(fields);
    const owed = reported && this.outbox.count < MAX_UNFINISHED;
    if (reported && !owed)
      this.host.log.warn(`The result of ${fun} is not kept: ${MAX_UNFINISHED} wait for the master.`);
    await this.#launch({ jid, calls: [{ fun, arg }], load }, source, owed);
  }

  /** Returns a context for calls in the daemon that are no job, such as those of beacons. */
  contextFor(source: JobSource, signal: AbortSignal): Context {
    const own = {
      host: { ...this.host, signal },
      grains: lazyCopy(this.grains),
      pillar: lazyCopy(source.pillar),
      master: source.channel,
    };
    return jobContext(
      { ...own, running: this.runner.running, askDaemon: this.#askerFor(source, signal), inDaemon: true },
      '',
    );
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const timer of this.#retries.values()) clearTimeout(timer);
    await this.runner.close();
    await this.#returners.close();
  }

  async #start(job: Job, source: JobSource, turn: Promise<void> | undefined): Promise<void> {
    const { jid, load, calls } = job;
    const { channel } = source;
    const log = this.host.log.child({ jid });
    log.at('debug')?.(`Received job ${jid} from the master at ${channel.master.name}`);
    const recorded = await this.#record(job, source);
    if (!recorded && isKept(load)) return this.#putOff(jid, source);
    // Other jobs run unrecorded, since a job is how an operator frees a full disk.
    const neverRepeated = recorded || this.#endOffer(jid, channel);
    const mayStart = Promise.resolve(this.#lastStart.get(source)).then(() => neverRepeated);
    this.#lastStart.set(source, mayStart);
    if (!(await mayStart)) return this.#refuse(job, source, UNRECORDED);
    log.info(`Starting job ${jid}: ${calls.map(({ fun }) => fun).join(', ')}`);
    if (truthy(load.get('start_event'))) this.#announce(job, channel);
    await this.#launch(job, source, true, turn);
  }

  #launch(job: Job, source: JobSource, owed: boolean, turn?: Promise<void>): Promise<void> {
    const onResult = this.#returners.prepare(job, owed, (signal) => this.contextFor(source, signal));
    return this.runner.run({
      job,
      place: placeOfJob(job.calls, this.host),
      owed,
      turn,
      channel: source.channel,
      data: () => ({ grains: this.grains, pillar: source.pillar }),
      askDaemon: (signal) => this.#askerFor(source, signal),
      onResult,
    });
  }

  #askerFor(source: JobSource, signal: AbortSignal): AskDaemon {
    return (question, body = dict()) => this.answer(question, body, source, signal);
  }

  /** Returns whether the journal has the job on disk. */
  async #record({ jid, load, calls }: Job, { channel }: JobSource, refusal?: string): Promise<boolean> {
    const [fun, user] = [load.get('fun'), load.get('user')];
    const beginning: Beginning = {
      master: channel.master.name,
      refusal,
      fun: typeof fun === 'string' ? fun : calls.map((call) => call.fun),
      user: typeof user === 'string' ? user : undefined,
    };
    try {
      await this.journal.begin(jid, beginning);
      return true;
    } catch (error) {
      this.host.log.child({ jid }).error(`Cannot record job ${jid} in the journal`, error);
      return false;
    }
  }

  /** Returns whether the master will not offer the job to the next daemon. A stock master never offers one again. */
  async #endOffer(jid: string, channel: Channel): Promise<boolean> {
    try {
      if (channel.extended) await channel.request(PROGRESS_COMMAND, dict({ jid, progress: [] }));
      return true;
    } catch (error) {
      this.host.log.child({ jid }).error(`Cannot tell the master that job ${jid} is starting`, error);
      return false;
    }
  }

  /** A refusal is journalled like a result, as the master may offer the job again until it has stored that. */
  async #refuse(job: Job, source: JobSource, refusal: string): Promise<void> {
    const { jid, load } = job;
    const { channel } = source;
    const log = this.host.log.child({ jid });
    if (!this.#limit.refuse(jid)) {
      log.warn(`Job ${jid} gets no answer for now, as too many refusals wait for the master.`);
      return this.#putOff(jid, source);
    }
    // The next daemon would have room for the job, and nothing to tell it of this refusal.
    if (!(await this.#record(job, source, refusal)) && refusal === OVER_THE_LIMIT && channel.extended)
      return this.#putOff(jid, source);
    log.warn(`${refusal} (${jid})`);
    const fields = failureOf(load, refusal);
    if (pack(fields).length > LARGEST_REFUSAL_BYTES) for (const field of ['fun_args', 'metadata']) fields.delete(field);
    this.outbox.addRefusal(jid, { master: channel.master.name, fields });
  }

  /** Leaves the job with the master, which offers it again for as long as it is wanted. */
  #putOff(jid: string, source: JobSource): void {
    this.journal.withdraw(jid);
    if (this.#closed || this.#retries.has(source)) return;
    const pull = (): void => {
      this.#retries.delete(source);
      source.pull();
    };
    this.#retries.set(source, setTimeout(pull, RETRY_MS));
  }

  #announce({ jid, load }: Job, channel: Channel): void {
    const id = this.host.opts.get('id');
    const fields = ['jid', 'fun', 'tgt', 'tgt_type', 'user', 'master_id', 'metadata'];
    const data = dict({ id }).update([...load].filter(([field]) => fields.includes(str(field))));
    channel
      .attempt('_minion_event', dict({ tag: `salt/job/${jid}/start/${id}`, data, pretag: null }))
      .catch((error) => this.host.log.debug(`_minion_event failed: ${messageOf(error)}`));
  }

  async refreshGrains(): Promise<void> {
    const version = ++this.#grainsRefreshes;
    const grains = await loadGrains(this.host.opts, this.host.log);
    // A slow refresh must not undo a later one.
    if (version > this.#grainsVersion) [this.grains, this.#grainsVersion] = [grains, version];
  }
}

function isKept(load: Dict): boolean {
  return load.get(KEPT_FIELD) === true;
}

/** An executor changes who runs a job, or when, so running the job without it would be wrong. */
function unsupportedIn(load: Dict): string | undefined {
  const given = load.get('module_executors');
  const executors = sequenceOf(given) ?? (given ? [given] : []);
  const other = executors.find((name) => name !== 'direct_call');
  return other === undefined ? undefined : `${NOT_RUN}the executor '${str(other)}' is not supported.`;
}
