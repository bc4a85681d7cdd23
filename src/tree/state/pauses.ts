import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Opts } from '../../config/opts.js';
import { writeAtomic } from '../../core/atomic-write.js';
import { isPathComponent } from '../../core/confine.js';
import { ArgumentError, CommandError, errorCode } from '../../core/errors.js';

const FORMAT_VERSION = 1;
const POLL_MS = 100;
const EVERY_STATE = '__all__';

/** A hold says what a run does on reaching a state. With neither field, the run waits to be resumed. */
type Hold = { readonly duration?: number; readonly kill?: true };

type Stored = { readonly version: number; readonly holds: [id: string, hold: Hold][] };

function folderOf(opts: Opts): string {
  return join(opts.get('cachedir'), 'state_holds');
}

/** The states at which one job's run is to wait or stop. They are kept in a file, as the run is in another process. */
export class Pauses {
  readonly #path: string;

  constructor(
    private readonly opts: Opts,
    readonly jid: string,
  ) {
    if (!isPathComponent(`${jid}.json`)) throw new ArgumentError(`'${jid}' is not a job ID.`);
    this.#path = join(folderOf(opts), `${jid}.json`);
  }

  static ofEveryJob(opts: Opts): Pauses[] {
    const names = existsSync(folderOf(opts)) ? readdirSync(folderOf(opts)) : [];
    return names.filter((name) => name.endsWith('.json')).map((name) => new Pauses(opts, name.replace(/\.json$/, '')));
  }

  /** Returns the holds by state ID, with `__all__` for whichever state is next. */
  read(): Map<string, Hold> {
    try {
      // Every state of every run asks, and an exception costs far more than this.
      if (!existsSync(this.#path)) return new Map();
      const stored = JSON.parse(readFileSync(this.#path, 'utf8')) as Stored | null;
      if (stored?.version === FORMAT_VERSION && Array.isArray(stored.holds)) return new Map(stored.holds);
    } catch (error) {
      if (errorCode(error) === 'ENOENT') return new Map();
      if (!(error instanceof SyntaxError)) throw error;
    }
    throw new CommandError(`${this.#path} is damaged, or in the format of another release. Remove it.`);
  }

  async hold(id: string | null, hold: Hold): Promise<void> {
    await this.#write(this.read().set(id ?? EVERY_STATE, hold));
  }

  /** Lifts the hold at one state or, given none, all of them. */
  async lift(id: string | null): Promise<void> {
    await this.#write(new Map([...this.read()].filter(([held]) => id !== null && held !== id)));
  }

  /** Waits while the state is held, or until the job is stopped. Returns false if the run is to end here. */
  async pass(id: string, signal: AbortSignal): Promise<boolean> {
    for (const started = performance.now(); !signal.aborted; await sleep(POLL_MS)) {
      const holds = [...this.read()].filter(([held]) => held === id || held === EVERY_STATE);
      if (holds.length === 0) break;
      if (holds.some(([, { kill }]) => kill)) return false;
      for (const [held, { duration }] of holds) {
        if (duration !== undefined && performance.now() - started >= duration * 1000) await this.lift(held);
      }
    }
    return true;
  }

  async #write(holds: ReadonlyMap<string, Hold>): Promise<void> {
    if (this.jid === '') throw new ArgumentError('The job ID is empty.');
    if (holds.size === 0) return rmSync(this.#path, { force: true });
    mkdirSync(folderOf(this.opts), { recursive: true, mode: 0o700 });
    await writeAtomic(this.#path, JSON.stringify({ version: FORMAT_VERSION, holds: [...holds] }), { mode: 0o600 });
  }
}
