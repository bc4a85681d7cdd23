import type { Opts } from '../config/opts.js';
import type { Awaitable } from '../core/awaitable.js';
import type { Logger } from '../core/logger.js';
import type { Dict, Value } from '../value/value.js';
import type { Catalog } from './catalog.js';
import type { FileClient } from './files.js';
import type { Fleet } from './fleet.js';
import type { Outcome } from './function.js';
import type { PillarObserver } from './pillar-observer.js';
import type { Rendered, RenderRequest } from './render.js';
import type { RenderTimes } from './render-times.js';

/** A minion's signed-in connection to its master. */
export interface MasterLink {
  /** Whether the master is ours, and so understands our extensions to the protocol. */
  readonly extended: boolean;
  /** Sends one sealed command, such as `_mine_get`, and gives the opened reply. */
  request(command: string, fields: Dict, signal?: AbortSignal): Promise<Value>;
}

export interface PillarRequest {
  /** Another minion's ID. Only a process that reads the pillar tree itself, such as a runner, honours it. */
  readonly id?: string;
  readonly grains: Dict;
  readonly saltenv: string | null;
  readonly pillarenv: string | null;
  /** Merged over the result. Pillar files do not see it. */
  readonly override?: Dict;
  /** The options that the minion names in `pass_to_ext_pillars`. */
  readonly extra?: Dict;
  /** The pillar is to choose the minion's policies in Vault, and so cannot use Vault. */
  readonly withoutVault?: boolean;
  /** Like `id`, this is honoured only where the pillar tree is read. */
  readonly observer?: PillarObserver;
}

/** What a job can ask of the running minion. The names travel over its event socket, so they stay as they are. */
export type DaemonQuestion =
  | 'fire'
  | 'refreshPillar'
  | 'refreshGrains'
  | 'sendingResult'
  | 'setEnvironment'
  | 'signalJob'
  | 'signedIn'
  | 'stateRunWaits'
  | `beacons.${'list' | 'set'}`
  | `schedule.${'list' | 'set' | 'save' | 'reload' | 'run' | 'times'}`;

/** Returns the daemon's answer, or undefined if no daemon is running. */
export type AskDaemon = (question: DaemonQuestion, body?: Dict) => Promise<Value | undefined>;

/** The minion that a function runs on, whether it is a daemon, a job process or `salt-call`. */
export interface NodeControl {
  /** Fresh pillar. As in Salt, failures to render are listed under its `_errors` key. */
  compilePillar(request: PillarRequest): Promise<Dict>;
  /** Fresh grains, with the static ones read again. */
  loadGrains(): Promise<Dict>;
  /** Gives the minion a new key, and returns its public half. Only a minion with a master has this. */
  readonly rotateKey?: () => Promise<string>;
  /** This is the one way for a job to reach its daemon, wherever the job runs. */
  readonly askDaemon: AskDaemon;
  /** The jobs in progress, as `saltutil.running` lists them. */
  runningJobs(): Promise<Dict[]>;
  /** Sends a signal, by number, to a job and all that it started. Gives its process ID, or undefined if it is not running. */
  signalJob(jid: string, signal: number): Promise<number | undefined>;
}

export type JobProgress =
  /** One finished state, under its key in the run's result. */
  | { readonly kind: 'state'; readonly key: string; readonly result: Dict }
  | { readonly kind: 'output'; readonly text: string };

interface JobInfo {
  readonly jid: string;
  /** The function that the job itself calls. */
  readonly fun: string;
  /** The `__pub_*` fields of a job that the master published; empty otherwise. */
  readonly published: Dict;
  /** The user for whom a runner or wheel function was started. */
  readonly user?: string;
  /** True in a runner or wheel function that was started under `external_auth`, `publisher_acl` or `peer_run`. */
  readonly underAcl?: boolean;
  /** The verified ID of the minion that started this runner under `peer_run`. */
  readonly peer?: string;
  /** Present only when the operator asked to follow the job live. */
  readonly progress?: (progress: JobProgress) => void;
  /** Present under `salt-run`: writes a line to the operator at once. Gives false when nobody reads any more. */
  readonly print?: (line: string) => Promise<boolean>;
}

/** Holds values on behalf of code that may keep no globals. */
export class Memo {
  readonly #values = new Map<() => unknown, unknown>();
  readonly #cleanups: (() => Promise<void>)[] = [];

  /** The one value from `create`, which is also the key and so must be a named function. */
  of<T>(create: () => T): T {
    if (!this.#values.has(create)) this.#values.set(create, create());
    return this.#values.get(create) as T;
  }

  /** Makes `of` give a value that outlives this memo. */
  share<T>(create: () => T, value: T): void {
    this.#values.set(create, value);
  }

  onRelease(cleanup: () => Promise<void>): void {
    this.#cleanups.push(cleanup);
  }

  /** Ends what was started for the job, such as a Python process. Needed only where this process outlives the job. */
  async release(): Promise<void> {
    await Promise.all(this.#cleanups.splice(0).map((cleanup) => cleanup()));
  }
}

export interface ContextData {
  readonly opts: Opts;
  /** The command that runs this job in its own process. Absent in a daemon and its workers. */
  readonly command?: 'salt-call' | 'salt-run';
  /** This job's own copies: changing them affects the rest of the job and nothing else. */
  readonly grains: Dict;
  readonly pillar: Dict;
  readonly files: FileClient;
  /** Absent when masterless, and on the master. */
  readonly master?: MasterLink;
  /** Present in runners. */
  readonly fleet?: Fleet;
  readonly node: NodeControl;
  readonly job: JobInfo;
  readonly catalog: Catalog;
  /** Forgets the tree's own modules, which then load again with this context. Absent where they are never used. */
  readonly reloadModules?: (ctx: Context) => void;
  /** Lasts for this job: Salt's `__context__`. */
  readonly memo: Memo;
  /** Outlives the job and, on the master, serves every minion. Only for bounded caches keyed by content. */
  readonly caches: Memo;
  /** The `runas` of the state in progress: the user that commands run as unless they name another. */
  readonly runas?: string;
  /** How many templates have called a function that renders the next. */
  readonly renderDepth?: number;
  /** How many of a tree's own functions have called the next. */
  readonly customDepth?: number;
  /** Present only when the operator asked for a profile. */
  readonly renders?: RenderTimes;
  readonly log: Logger;
  /** Aborts when the job is killed. */
  readonly signal: AbortSignal;
}

/** Everything that a function, state or template can reach. There are no globals. */
export interface Context extends ContextData {
  /** Calls an execution function by name. Use it for names chosen at run time; shared logic is a typed import. */
  call(name: string, args?: readonly Value[], kwargs?: Dict): Awaitable<Value>;
  /** As `call`, with the exit status. */
  invoke(name: string, args?: readonly Value[], kwargs?: Dict): Awaitable<Outcome>;
  /** Imports are read through `files`. */
  render(request: RenderRequest): Promise<Rendered>;
  /** Carries out an order from Salt's client classes in Python, and yields the replies. */
  orderMaster(order: Dict): AsyncGenerator<Dict>;
  derive(changes: Partial<ContextData>): Context;
}

/** What a source of secrets can reach. While a config is being read there is no node and no master, and no pillar. */
export type LookupContext = Pick<Context, 'opts' | 'grains' | 'pillar' | 'master' | 'memo' | 'log' | 'signal'> &
  Partial<Pick<Context, 'node'>>;
