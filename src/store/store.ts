import type { Dict, Value } from '../value/value.js';

/**
 * All that a master keeps, apart from keys and pushed files. A write resolves once it would survive a power cut, and
 * otherwise throws a StoreError and is made whole or not at all.
 * Times are milliseconds since the epoch.
 */
export interface Store {
  readonly jobs: JobStore;
  readonly waiting: WaitingStore;
  readonly minions: MinionStore;
  readonly mine: MineStore;
  readonly tokens: TokenStore;
  /** Drops expired tokens, and jobs past the limits, oldest first. A job that still waits for a minion is kept. */
  prune(limits: Retention, now: number): Promise<void>;
  /** Finishes the writes in progress. */
  close(): Promise<void>;
}

/** How values become bytes. The wire's codec is handed in, as this layer lies above the protocol. */
export interface Codec {
  pack(value: Value): Uint8Array;
  unpack(bytes: Uint8Array, options?: { readonly onlyKeys?: ReadonlySet<string> | undefined }): Value;
}

/** Zero means no limit. */
export interface Retention {
  /** Counted from a job's last return, so that one which waited long for its minion is still there to be read. */
  readonly keepSeconds: number;
  /** Of jobs and returns together. */
  readonly maxBytes: number;
}

export interface JobSummary {
  readonly jid: string;
  /** For a job of several functions, their names joined by commas. */
  readonly fun: string;
  readonly user: string;
  /** Salt's publish load, without `serial`. */
  readonly load: Dict;
}

export interface StoredJob extends JobSummary {
  /** Those that the master expected to run it. */
  readonly minions: readonly string[];
  /** Others may have run it too, as it went to all and they match its target against their own data. */
  readonly openEnded: boolean;
}

export interface StoredReturn {
  readonly jid: string;
  readonly id: string;
  readonly failed: boolean;
  /** Salt's return load: `return`, `retcode`, `success`, `out` and so on. */
  readonly load: Dict;
}

/** Every field that is given must hold. */
export interface JobQuery {
  /** It was expected to run the job, or returned it. */
  readonly minion?: string;
  readonly user?: string;
  /** Some return failed (or, if false, none did). With `minion`, only that minion's return counts. */
  readonly failed?: boolean;
  /** Inclusive bounds. Job IDs sort by time. */
  readonly fromJid?: string;
  readonly toJid?: string;
}

export interface JobStore {
  /** Records the job and its waiting copies together. False, with nothing recorded, if the ID is taken. */
  add(job: StoredJob, waiting?: readonly WaitingJob[]): Promise<boolean>;
  get(jid: string): Promise<StoredJob | undefined>;
  /** Newest first, read a page at a time. */
  find(query: JobQuery): AsyncIterable<JobSummary>;
  /** Also ends the job's wait for that minion. False if it had already returned, in which case the first is kept. */
  addReturn(result: StoredReturn): Promise<boolean>;
  getReturn(jid: string, id: string): Promise<StoredReturn | undefined>;
  /** In order of minion ID, read a page at a time. */
  returns(jid: string): AsyncIterable<StoredReturn>;
}

export interface WaitingJob {
  readonly jid: string;
  readonly id: string;
  readonly expires: number;
  /** Who asked, in the form that lets the master check their rights again. */
  readonly caller: Dict;
  /** The minion was handed the job and has not returned it yet. */
  readonly delivered: boolean;
}

export interface WaitingFilter {
  readonly jid?: string;
  readonly id?: string;
}

export interface WaitingStore {
  /** Oldest job first, expired ones included. */
  list(filter: WaitingFilter): Promise<WaitingJob[]>;
  /** True for exactly one caller; false if it was delivered before, or no longer waits. */
  markDelivered(jid: string, id: string): Promise<boolean>;
  /** Undoes that, for a job that certainly never left the master. */
  putBack(jid: string, id: string): Promise<void>;
  /** Removes those that have not been delivered, and gives them. */
  cancel(filter: WaitingFilter): Promise<WaitingJob[]>;
  remove(jid: string, id: string): Promise<void>;
}

export type MinionDataKind = 'grains' | 'pillar';

/** A kind is absent when it was not asked for, or the master has none for that minion. */
export interface MinionData {
  readonly id: string;
  readonly grains?: Dict;
  readonly pillar?: Dict;
}

export interface Sighting {
  readonly id: string;
  readonly lastSeen: number;
  /** It speaks our extensions to the protocol. */
  readonly extended: boolean;
}

export interface MinionStore {
  /** Replaces the kinds that are given, and keeps the other. Bytes are a mapping that is already packed. */
  saveData(id: string, data: Partial<Record<MinionDataKind, Dict | Uint8Array>>): Promise<void>;
  data(id: string): Promise<MinionData>;
  /** Every minion that has one of the kinds, in order of ID, read a page at a time. Text keys not in `onlyKeys` are left out. */
  allData(kinds: readonly MinionDataKind[], onlyKeys?: ReadonlySet<string>): AsyncIterable<MinionData>;
  clearData(id: string, kind: MinionDataKind): Promise<void>;
  saveSightings(sightings: readonly Sighting[]): Promise<void>;
  sightings(): Promise<Sighting[]>;
  /**
   * For a minion whose key has gone: drops its waiting jobs and, unless `keepData`, its grains, pillar, mine and sighting.
   * Its returns stay. A store that holds the keys too does that with the key, and here spares an ID that has a new one.
   */
  forget(id: string, options?: { readonly keepData: boolean }): Promise<void>;
}

export interface MineStore {
  /** Sets each function's entry. With `replace`, the minion's other entries go. */
  update(id: string, entries: Dict, options: { readonly replace: boolean }): Promise<void>;
  /** One function's entry, or all of the minion's. */
  remove(id: string, fun?: string): Promise<void>;
  /** Entries by minion ID, in order of ID. */
  byFunction(fun: string): Promise<Map<string, Value>>;
  /** Entries by function. */
  byMinion(id: string): Promise<Dict>;
}

/** Only a hash of each token is kept. */
export interface TokenStore {
  add(token: string, data: Dict, expires: number): Promise<void>;
  /** Undefined once it has expired. */
  get(token: string, now: number): Promise<Dict | undefined>;
  remove(token: string): Promise<void>;
}
