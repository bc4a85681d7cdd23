import { logSettings } from '../../config/log-settings.js';
import { Opts } from '../../config/opts.js';
import { CommandError } from '../../core/errors.js';
import { openLog } from '../../core/log.js';
import { Memo } from '../../plugin/context.js';
import { unpack } from '../../protocol/codec.js';
import type { Host } from '../../runtime/local.js';
import { Dict, sequenceOf } from '../../value/value.js';
import { Channel } from '../link/channel.js';
import { type Identity, loadIdentity } from '../link/identity.js';
import { type DaemonControl, executeJob } from './execute.js';
import { readJob } from './job.js';
import type { Assignment, Favour, FromJobProcess, ToJobProcess } from './messages.js';
import { ResultFiles } from './result-files.js';
import { RunningJobs } from './running.js';

type Answer = Extract<ToJobProcess, { kind: 'answer' }>;

/**
 * Runs the daemon's heavier jobs, one at a time. It talks to the master itself and writes each result to the outbox
 * itself, so a job goes on to its end when the daemon stops or is replaced.
 */
class JobProcess {
  readonly #asked = new Map<number, (answer: Answer | undefined) => void>();
  #askedCount = 0;
  #busy = false;
  #host: Host | undefined;
  #identity: Identity | undefined;

  listen(): void {
    process.on('message', (message: ToJobProcess) => {
      if (message.kind === 'answer') this.#asked.get(message.id)?.(message);
      else this.#run(message).catch((error) => this.#crash(error));
    });
    process.on('disconnect', () => {
      for (const answer of this.#asked.values()) answer(undefined);
      if (!this.#busy) process.exit();
    });
    process.on('uncaughtException', (error) => this.#crash(error));
    process.on('unhandledRejection', (error) => this.#host?.log.error('A background task failed', error));
  }

  async #run({ data, environment, master, grant, owed }: Assignment): Promise<void> {
    this.#busy = true;
    adoptEnvironment(environment);
    const [settings, load, grains, pillar] = sequenceOf(unpack(data, { keepBinary: true })) ?? [];
    const job = load instanceof Dict && readJob(load);
    if (!job || !(settings && grains instanceof Dict && pillar instanceof Dict)) {
      throw new Error('the daemon sent a malformed job');
    }
    const opts = Opts.fromValue(settings);
    this.#host ??= {
      opts,
      log: await openLog(logSettings(opts)),
      signal: new AbortController().signal,
      caches: new Memo(),
    };
    this.#identity ??= await loadIdentity(opts);
    const host = this.#host;
    const channel = new Channel({ opts, identity: this.#identity, master, grant, grains: () => grains });
    const running = new RunningJobs(opts, host.log);
    const restore = rememberProcessState();
    const fields = await executeJob(job, {
      host,
      grains,
      pillar,
      master: channel,
      running,
      control: this.#control(running),
    });
    restore();
    const files = new ResultFiles(opts);
    const encoded = files.encode({ master: master.name, fields });
    let saved = owed;
    try {
      if (owed) await files.write(job.jid, encoded);
    } catch (error) {
      saved = false;
      host.log.error(`Cannot save the result of job ${job.jid}`, error);
    }
    running.remove(job.jid);
    this.#tell({ kind: 'done', encoded, saved });
    channel.close();
    this.#busy = false;
    if (!process.connected) process.exit();
  }

  /** With the daemon gone there is nothing to refresh: the next one loads everything afresh. */
  #control(running: RunningJobs): DaemonControl {
    return {
      refreshPillar: async () => void (await this.#ask({ name: 'refreshPillar' })),
      refreshGrains: async () => void (await this.#ask({ name: 'refreshGrains' })),
      setEnvironment: async (changes) => void (await this.#ask({ name: 'setEnvironment', changes })),
      signalJob: async (jid, signal) => {
        const answer = await this.#ask({ name: 'signalJob', jid, signal });
        return answer ? answer.pid : running.signal(jid, signal);
      },
    };
  }

  /** Undefined if the daemon has gone. */
  async #ask(favour: Favour): Promise<Answer | undefined> {
    if (!process.connected) return undefined;
    const id = ++this.#askedCount;
    const answer = await new Promise<Answer | undefined>((resolve) => {
      this.#asked.set(id, resolve);
      this.#tell({ kind: 'ask', id, favour });
    });
    this.#asked.delete(id);
    if (answer?.error !== undefined) throw new CommandError(answer.error);
    return answer;
  }

  #tell(message: FromJobProcess): void {
    // A failure means that the daemon has gone, which the disconnect event deals with.
    process.send?.(message, undefined, undefined, () => {});
  }

  #crash(error: unknown): never {
    if (this.#host) this.#host.log.error('A job process is stopping', error);
    else console.error(error);
    process.exit(1);
  }
}

/** Gives the function that undoes whatever a job did to the process, so that the next job does not inherit it. */
function rememberProcessState(): () => void {
  const umask = process.umask(0o077);
  process.umask(umask);
  return () => {
    process.umask(umask);
    process.chdir('/');
  };
}

function adoptEnvironment(environment: NodeJS.ProcessEnv): void {
  for (const name of Object.keys(process.env)) if (!Object.hasOwn(environment, name)) delete process.env[name];
  Object.assign(process.env, environment);
}

new JobProcess().listen();
