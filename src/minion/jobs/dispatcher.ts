import { loadGrains } from '../../builtin/grains/core/load.js';
import { messageOf, SaltError } from '../../core/errors.js';
import { JidSource } from '../../core/jid.js';
import { compileTarget } from '../../languages/target/match.js';
import type { Context } from '../../plugin/context.js';
import { DEADLINE_FIELD, KEPT_FIELD, OWN_JOB_FIELD } from '../../protocol/extensions.js';
import type { Host } from '../../runtime/local.js';
import { controlsJobs, placeOfJob, runsStates } from '../../runtime/placement.js';
import type { FunctionCall } from '../../runtime/run-function.js';
import { str } from '../../value/repr.js';
import { type Dict, dict, sequenceOf, truthy } from '../../value/value.js';
import type { Channel } from '../link/channel.js';
import { type DaemonControl, jobContext } from './execute.js';
import { failureOf, type Job, readJob } from './job.js';
import { JobRunner } from './job-runner.js';
import type { Beginning, Journal } from './journal.js';
import type { Outbox } from './outbox.js';

/** Jobs that are running or whose result is not acknowledged. Past this, only those that find or end jobs start. */
const MAX_UNFINISHED = 1000;

/** The master that a job came from. */
export interface JobSource {
  readonly channel: Channel;
  readonly pillar: Dict;
  refreshPillar(signal: AbortSignal): Promise<void>;
}

interface OwnJob extends FunctionCall {
  /** Whether the master gets its result. */
  readonly reported: boolean;
  /** For its load. */
  readonly fields?: Dict;
}

/** Decides which jobs this minion runs, and runs none twice. */
export class Dispatcher {
  readonly #runner: JobRunner;
  readonly #jids = new JidSource();
  #lastStateRun = Number.NEGATIVE_INFINITY;
  #closed = false;

  constructor(
    private readonly host: Host,
    public grains: Dict,
    private readonly journal: Journal,
    private readonly outbox: Outbox,
  ) {
    this.#runner = new JobRunner(host, outbox);
  }

  /** Accounts for the jobs that the daemon before this one left without a result. */
  recover(): void {
    for (const [jid, { master, fun, user }] of this.journal.unfinished) {
      if (this.outbox.has(jid)) continue;
      this.#runner
        .recover(jid, master, dict({ jid, fun, user }))
        .catch((error) => this.host.log.error(`Cannot find out what became of job ${jid}`, error));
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
   * Says whether the master will get a result for it.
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
    } else this.#turnAway(job, source);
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

  /** For light calls that are no job, such as those of beacons. */
  contextFor(source: JobSource, signal: AbortSignal): Context {
    const own = { host: { ...this.host, signal }, grains: this.grains, pillar: source.pillar, master: source.channel };
    return jobContext(
      { ...own, running: this.#runner.running, control: this.control(source, signal), inDaemon: true },
      '',
    );
  }

  runningJobs(): Dict[] {
    return this.#runner.running.list();
  }

  /** For a state run that has just ended, which may have been too brief to be seen running. */
  noteStateRun(): void {
    this.#lastStateRun = performance.now();
  }

  ranStatesSince(time: number): boolean {
    return this.#lastStateRun >= time || this.runningJobs().some((load) => readJob(load)?.calls.some(runsStates));
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.#runner.close();
  }

  async #start(job: Job, source: JobSource, objection: string | undefined): Promise<void> {
    const { jid, load, calls } = job;
    const { channel } = source;
    const master = channel.master.name;
    const refusal = (await this.#record(job, master)) ?? objection ?? unsupportedIn(load);
    if (refusal !== undefined) {
      this.host.log.warn(`${refusal} (${jid})`);
      return this.outbox.add(jid, { master, fields: failureOf(load, refusal) });
    }
    this.host.log.info(`Starting job ${jid}: ${calls.map(({ fun }) => fun).join(', ')}`);
    if (truthy(load.get('ret'))) this.host.log.warn(`Job ${jid} names a returner. Only the master gets its result.`);
    if (truthy(load.get('start_event'))) this.#announce(job, channel);
    await this.#launch(job, source, true);
  }

  async #launch(job: Job, source: JobSource, owed: boolean): Promise<void> {
    const { channel, pillar } = source;
    const light = placeOfJob(job.calls, this.host) === 'daemon';
    const control = (signal: AbortSignal): DaemonControl => this.control(source, signal);
    await this.#runner.run({ job, light, owed, grains: this.grains, pillar, channel, control });
    if (job.calls.some(runsStates)) this.noteStateRun();
  }

  /** Gives the reason not to run the job, if there is one. */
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
      this.host.log.error(`Cannot record job ${jid} in the journal`, error);
      // Other jobs still run, since a job is how an operator frees a full disk. A kept job would be offered again.
      if (load.get(KEPT_FIELD) === true)
        return `The job was not run: the minion cannot record it (${messageOf(error)}).`;
    }
    return undefined;
  }

  /** The answer goes past the outbox, which is what is full. */
  #turnAway({ jid, load }: Job, { channel }: JobSource): void {
    const message = `The job was not run: the minion has ${MAX_UNFINISHED} jobs running or not yet delivered.`;
    this.host.log.warn(`${message} (${jid})`);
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

  control(source: JobSource, signal: AbortSignal): DaemonControl {
    return {
      refreshPillar: () => source.refreshPillar(signal),
      refreshGrains: async () => {
        this.grains = await loadGrains(this.host.opts, this.host.log);
      },
      setEnvironment: async (changes) => {
        for (const [name, value] of changes) {
          if (value === null) delete process.env[name];
          else process.env[name] = value;
        }
      },
      signalJob: async (jid, number) => this.#runner.signal(jid, number),
    };
  }
}

/** An executor changes who runs a job, or when, so running the job without it would be wrong. */
function unsupportedIn(load: Dict): string | undefined {
  const given = load.get('module_executors');
  const executors = sequenceOf(given) ?? (given ? [given] : []);
  const other = executors.find((name) => name !== 'direct_call');
  return other === undefined ? undefined : `The job was not run: the executor '${str(other)}' is not supported.`;
}
