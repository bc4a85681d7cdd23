import { loadGrains } from '../../builtin/grains/core/load.js';
import { messageOf, SaltError } from '../../core/errors.js';
import { JidSource } from '../../core/jid.js';
import { compileTarget } from '../../languages/target/match.js';
import type { AskDaemon, Context, DaemonQuestion } from '../../plugin/context.js';
import { DEADLINE_FIELD, KEPT_FIELD, OWN_JOB_FIELD } from '../../protocol/extensions.js';
import type { Host } from '../../runtime/local.js';
import { controlsJobs, placeOfJob } from '../../runtime/placement.js';
import type { FunctionCall } from '../../runtime/run-function.js';
import { str } from '../../value/repr.js';
import { type Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import type { Channel } from '../link/channel.js';
import { jobContext } from './execute.js';
import { failureOf, type Job, readJob } from './job.js';
import { JobRunner } from './job-runner.js';
import type { Beginning, Journal } from './journal.js';
import type { Outbox } from './outbox.js';
import type { RunningJob } from './running.js';

/** Past this many jobs that are running or whose result is not acknowledged, only those that find or end jobs start. */
const MAX_UNFINISHED = 1000;

/** The master that a job came from. */
export interface JobSource {
  readonly channel: Channel;
  readonly pillar: Dict;
  refreshPillar(signal: AbortSignal): Promise<void>;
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
  #closed = false;

  constructor(
    private readonly host: Host,
    public grains: Dict,
    private readonly journal: Journal,
    private readonly outbox: Outbox,
    private readonly answer: Answer,
  ) {
    this.runner = new JobRunner(host, outbox);
  }

  /** Accounts for the jobs that the daemon before this one left without a result. */
  recover(): void {
    const recover = (jid: string, master: string, load: Dict): void => {
      if (this.outbox.has(jid) || this.#inherited.has(jid)) return;
      this.runner
        .recover(jid, master, load)
        .catch((error) => this.host.log.child({ jid }).error(`Cannot find out what became of job ${jid}`, error));
    };
    for (const [jid, job] of this.runner.running.sweep()) {
      if (job.stage === 'waiting') this.#inherited.set(jid, job);
      // The minion's own jobs, such as scheduled ones, are not in the journal.
      else if (job.owed && !this.journal.has(jid)) recover(jid, job.master ?? '', job.load);
    }
    for (const [jid, { master, fun, user }] of this.journal.unfinished) recover(jid, master, dict({ jid, fun, user }));
  }

  /** Starts the last daemon's waiting jobs that a master serves, now that its pillar has arrived. */
  resume(source: JobSource, serves: (master: string) => boolean): void {
    for (const [jid, { load, master = '', owed = false }] of this.#inherited) {
      if (!serves(master)) continue;
      this.#inherited.delete(jid);
      const job = readJob(load);
      const answered = this.outbox.has(jid) || (this.journal.has(jid) && !this.journal.unfinished.has(jid));
      if (job && !answered) void this.#launch(job, source, owed);
      else this.runner.running.remove(jid);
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
    if (this.journal.unfinished.size < MAX_UNFINISHED || job.calls.every(controlsJobs)) {
      void this.#start(job, source, objection);
    } else this.#refuse(job, source);
    return true;
  }

  /** Runs a function of the minion's own accord. It is not journalled, and never rejects. */
  async runOwn({ fun, arg, reported, fields = dict() }: OwnJob, source: JobSource): Promise<void> {
    if (this.#closed) return;
    const jid = this.#jids.next();
    const load = dict({ jid, fun, arg: [...arg], [OWN_JOB_FIELD]: jid }).update(fields);
    const owed = reported && this.outbox.count < MAX_UNFINISHED;
    if (reported && !owed)
      this.host.log.warn(`The result of ${fun} is not kept: ${MAX_UNFINISHED} wait for the master.`);
    await this.#launch({ jid, calls: [{ fun, arg }], load }, source, owed);
  }

  /** Returns a context for calls in the daemon that are no job, such as those of beacons. */
  contextFor(source: JobSource, signal: AbortSignal): Context {
    const own = { host: { ...this.host, signal }, grains: this.grains, pillar: source.pillar, master: source.channel };
    return jobContext(
      { ...own, running: this.runner.running, askDaemon: this.#askerFor(source, signal), inDaemon: true },
      '',
    );
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.runner.close();
  }

  async #start(job: Job, source: JobSource, objection: string | undefined): Promise<void> {
    const { jid, load, calls } = job;
    const { channel } = source;
    const master = channel.master.name;
    const log = this.host.log.child({ jid });
    const refusal = (await this.#record(job, master)) ?? objection ?? unsupportedIn(load);
    if (refusal !== undefined) {
      log.warn(`${refusal} (${jid})`);
      return this.outbox.add(jid, { master, fields: failureOf(load, refusal) });
    }
    log.info(`Starting job ${jid}: ${calls.map(({ fun }) => fun).join(', ')}`);
    if (truthy(load.get('ret'))) log.warn(`Job ${jid} names a returner. Only the master gets its result.`);
    if (truthy(load.get('start_event'))) this.#announce(job, channel);
    await this.#launch(job, source, true);
  }

  #launch(job: Job, source: JobSource, owed: boolean): Promise<void> {
    return this.runner.run({
      job,
      place: placeOfJob(job.calls, this.host),
      owed,
      channel: source.channel,
      data: () => ({ grains: this.grains, pillar: source.pillar }),
      askDaemon: (signal) => this.#askerFor(source, signal),
    });
  }

  #askerFor(source: JobSource, signal: AbortSignal): AskDaemon {
    return (question, body = dict()) => this.answer(question, body, source, signal);
  }

  /** Records the job in the journal, and returns the reason not to run it, if there is one. */
  async #record({ jid, load, calls }: Job, master: string): Promise<string | undefined> {
    const [fun, user] = [load.get('fun'), load.get('user')];
    const beginning: Beginning = {
      master,
      fun: typeof fun === 'string' ? fun : calls.map((call) => call.fun),
      user: typeof user === 'string' ? user : undefined,
    };
    try {
      await this.journal.begin(jid, beginning);
    } catch (error) {
      this.host.log.child({ jid }).error(`Cannot record job ${jid} in the journal`, error);
      // Other jobs still run, since a job is how an operator frees a full disk. A kept job would be offered again.
      if (load.get(KEPT_FIELD) === true)
        return `The job was not run: the minion cannot record it (${messageOf(error)}).`;
    }
    return undefined;
  }

  /** The answer goes past the outbox, which is what is full. */
  #refuse({ jid, load }: Job, { channel }: JobSource): void {
    const message = `The job was not run: the minion has ${MAX_UNFINISHED} jobs running or not yet delivered.`;
    this.host.log.child({ jid }).warn(`${message} (${jid})`);
    this.#tell(channel, '_return', failureOf(load, message));
  }

  #announce({ jid, load }: Job, channel: Channel): void {
    const id = this.host.opts.get('id');
    const fields = ['jid', 'fun', 'tgt', 'tgt_type', 'user', 'master_id', 'metadata'];
    const data = dict({ id }).update([...load].filter(([field]) => fields.includes(str(field))));
    this.#tell(channel, '_minion_event', dict({ tag: `salt/job/${jid}/start/${id}`, data, pretag: null }));
  }

  #tell(channel: Channel, command: string, fields: Dict): void {
    channel.attempt(command, fields).catch((error) => this.host.log.debug(`${command} failed: ${messageOf(error)}`));
  }

  async refreshGrains(): Promise<void> {
    this.grains = await loadGrains(this.host.opts, this.host.log);
  }
}

/** An executor changes who runs a job, or when, so running the job without it would be wrong. */
function unsupportedIn(load: Dict): string | undefined {
  const given = load.get('module_executors');
  const executors = sequenceOf(given) ?? (given ? [given] : []);
  const other = executors.find((name) => name !== 'direct_call');
  return other === undefined ? undefined : `The job was not run: the executor '${str(other)}' is not supported.`;
}
