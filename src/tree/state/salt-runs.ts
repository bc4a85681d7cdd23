// Salt has no lock for state runs. Each job writes a file in `<cachedir>/proc`, and then looks there for the others'.
// Ours do the same, so of two runs that start together at least one sees the other.
import { randomBytes } from 'node:crypto';
import { existsSync, linkSync, lstatSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Opts } from '../../config/opts.js';
import { temporaryBeside } from '../../core/atomic-write.js';
import { isExplained } from '../../core/errors.js';
import { ageOf, commandLineOf, isAlive, startOf } from '../../core/live-process.js';
import { startProgram } from '../../core/process.js';
import { pack, unpack } from '../../protocol/codec.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf } from '../../value/value.js';
import { PACKAGED_PYTHON } from '../extensions/salt/installed.js';

const FORMAT_VERSION = 1;
const OWN_PREFIX = 'saltpan-';
/** Salt also counts functions that only show something, and `state.event`, which never ends. */
const RUNS_STATES = /^state\.(?:apply|high|low|orch|pkg|request|run_request|single|sls$|sls_id|template|test|top)/;
/** The clock may have been corrected by this much since a file was written. */
const CLOCK_SLACK_MS = 5000;
/** Salt never finds out that a queue lock is stale, so a shell removes ours if this process is killed. */
const REMOVE_AFTER_DEATH = `trap '' HUP INT TERM; read -r _ <&3
mark=$1; shift; for lock; do [ "$lock" -ef "$mark" ] && rm -f "$lock"; done; rm -f "$mark"`;

export interface SaltRun {
  readonly fun: string;
  readonly jid: string;
  readonly pid: number;
  readonly started: Date;
}

/** Sees the state runs of a Salt that has the same cachedir, and shows it ours. */
export class SaltRuns {
  readonly #folder: string;

  constructor(private readonly opts: Opts) {
    this.#folder = join(opts.get('cachedir'), 'proc');
  }

  /** Lists Salt's runs, with those that wait in their own process. */
  running(): SaltRun[] {
    return this.jobs(RUNS_STATES);
  }

  /** Lists Salt's jobs of any function, or of those that match. */
  jobs(functions = /./): SaltRun[] {
    const theirs = this.#names().filter((name) => !name.startsWith(OWN_PREFIX));
    return theirs.flatMap((name) => ifPossible(() => liveRun(join(this.#folder, name), functions)) ?? []);
  }

  /**
   * Shows Salt a run until the returned function is called. A disk that takes no file does not stop the run.
   *
   * A run that is alone also holds Salt's queue lock, for which Salt's `queue=True` waits. Without that Salt would leave
   * the job in a folder that only its daemon reads, and every later one behind it.
   */
  async announce({ fun, jid }: Pick<SaltRun, 'fun' | 'jid'>, isAlone: boolean): Promise<() => Promise<void>> {
    this.clearAbandoned();
    const mark = join(this.#folder, `${OWN_PREFIX}${randomBytes(8).toString('hex')}`);
    const job = { fun: fun.startsWith('state.') ? fun : 'state.apply', jid, pid: process.pid, arg: [], tgt: '' };
    const record = pack(dict({ ...job, version: FORMAT_VERSION, birth: startOf(process.pid) }));
    // Salt must find the lock whenever it finds the mark, and must never find either half written.
    const [draft, made] = [temporaryBeside(this.#folder), [] as string[]];
    ifPossible(() => {
      mkdirSync(this.#folder, { recursive: true });
      writeFileSync(draft, record, { mode: 0o644, flag: 'wx' });
      for (const path of [...(isAlone ? this.#queueLocks() : []), mark]) {
        ifPossible(() => {
          mkdirSync(dirname(path), { recursive: true });
          linkSync(draft, path);
          made.unshift(path);
        });
      }
    });
    remove(draft);
    const stopShell = made.length > 1 && this.#saltIsHere() ? await removeAfterDeath(made) : undefined;
    return async () => {
      // A daemon of Salt's that starts meanwhile removes the lock, and may then have taken it.
      for (const path of made) if (ifPossible(() => readFileSync(path).equals(record))) remove(path);
      await stopShell?.();
    };
  }

  /** Removes what a run of ours left when the machine went down, or when it was killed along with its shell. */
  clearAbandoned(): void {
    const marks = this.#names().filter((name) => name.startsWith(OWN_PREFIX));
    for (const path of [...marks.map((name) => join(this.#folder, name)), ...this.#queueLocks()]) {
      // Salt's own lock is an empty file, which cannot be unpacked.
      const record = ifPossible(() => unpack(readFileSync(path)));
      if (record instanceof Dict && !isAlive(Number(record.get('pid')), str(record.get('birth') ?? ''))) remove(path);
    }
  }

  /** A shell is worth its start only beside Salt, which makes this folder whenever it applies an SLS file. */
  #saltIsHere(): boolean {
    return existsSync(PACKAGED_PYTHON) || existsSync(join(this.opts.get('cachedir'), 'accumulator'));
  }

  #names(): string[] {
    return ifPossible(() => readdirSync(this.#folder)) ?? [];
  }

  /** Salt names the lock after the master that it has reached, or else after the option as it is written. */
  #queueLocks(): string[] {
    const given = this.opts.value('master') ?? null;
    const masters = (sequenceOf(given) ?? [given ?? '']).map(str);
    const hosts = masters.map((master) => master.replace(/^\[(.*)\](?::\d+)?$|^([^:]*):\d+$/, '$1$2'));
    const names = [masters.join(), ...masters, ...hosts].map((name) => name.replace(/[^\w.-]/gu, '_') || '_default');
    return Array.from(new Set(names), (name) => join(this.opts.get('cachedir'), 'queues', name, 'queue.lock'));
  }
}

function liveRun(path: string, functions: RegExp): SaltRun | undefined {
  const stats = lstatSync(path);
  const job = stats.isFile() ? unpack(readFileSync(path), { onlyKeys: new Set(['fun', 'jid', 'pid']) }) : undefined;
  if (!(job instanceof Dict)) return undefined;
  const [called, pid] = [job.get('fun') ?? null, job.get('pid')];
  const fun = (sequenceOf(called) ?? [called]).map(str).find((name) => functions.test(name));
  if (fun === undefined || typeof pid !== 'number' || pid === process.pid) return undefined;
  // The file outlives a killed job, whose ID may pass to any process, even to one of our daemons after a reboot.
  const wroteIt = ageOf(pid) + CLOCK_SLACK_MS >= Date.now() - stats.mtimeMs && commandLineOf(pid).includes('salt');
  return wroteIt ? { fun, pid, jid: str(job.get('jid') ?? ''), started: stats.mtime } : undefined;
}

/** The first path is the mark. Returns the function that ends the shell. */
async function removeAfterDeath(paths: readonly string[]): Promise<(() => Promise<void>) | undefined> {
  try {
    const options = { channel: true, inheritStdout: true, mergeStderr: true, cwd: '/' };
    const shell = await startProgram(['/bin/sh', '-c', REMOVE_AFTER_DEATH, 'sh', ...paths], options);
    return async () => {
      shell.process.kill('SIGKILL');
      await shell.ended;
      for (const stream of shell.process.stdio) stream?.destroy();
    };
  } catch (error) {
    if (!isExplained(error)) throw error;
    return undefined;
  }
}

function remove(path: string): void {
  ifPossible(() => rmSync(path, { force: true }));
}

/** These files come and go, and may be half written, closed to this user or on a full disk. */
function ifPossible<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (!isExplained(error)) throw error;
    return undefined;
  }
}
