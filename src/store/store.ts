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

/** A limit of zero means no limit. */
export interface Retention {
  /** The time counts from a job's last return, so that a job which waited long for its minion can still be read. */
  readonly keepSeconds: number;
  /** The size counts jobs and returns together. */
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
  /** The minions that the master expected to run the job. */
  readonly minions: readonly string[];
  /** Other minions may have run the job too, as it went to all and they match its target against their own data. */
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
  /** This minion was expected to run the job, or returned it. */
  readonly minion?: string;
  readonly user?: string;
  /** Some return failed (or, if false, none did). With `minion`, only that minion's return counts. */
  readonly failed?: boolean;
  /** Both bounds are inclusive. Job IDs sort by time. */
  readonly fromJid?: string;
  readonly toJid?: string;
}

export interface JobStore {
  /** Records the job and its waiting copies together. Returns false, with nothing recorded, if the ID is taken. */
  add(job: StoredJob, waiting?: readonly WaitingJob[]): Promise<boolean>;
  get(jid: string): Promise<StoredJob | undefined>;
  /** Yields the newest job first, and reads a page at a time. */
  find(query: JobQuery): AsyncIterable<JobSummary>;
  /**
   * Stores a result and ends the job's wait for that minion. Returns false for a repeat, which leaves the first in
   * place.
   */
  addReturn(result: StoredReturn): Promise<boolean>;
  getReturn(jid: string, id: string): Promise<StoredReturn | undefined>;
  /** Yields the results in order of minion ID, and reads a page at a time. */
  returns(jid: string): AsyncIterable<StoredReturn>;
}

export interface WaitingJob {
  readonly jid: string;
  readonly id: string;
  readonly expires: number;
  /** The caller, in the form that lets the master check their rights again. */
  readonly caller: Dict;
  /** The minion was sent the job and has not returned it yet. */
  readonly delivered: boolean;
}

export interface WaitingFilter {
  readonly jid?: string;
  readonly id?: string;
}

export interface WaitingStore {
  /** Returns the oldest job first, and includes expired ones. */
  list(filter: WaitingFilter): Promise<WaitingJob[]>;
  /** Returns true for exactly one caller, and false if the job was delivered before or no longer waits. */
  markDelivered(jid: string, id: string): Promise<boolean>;
  /** Undoes `markDelivered`, for a job that certainly never left the master. */
  putBack(jid: string, id: string): Promise<void>;
  /** Removes the entries that have not been delivered, and returns them. */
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
  /** The minion speaks our extensions to the protocol. */
  readonly extended: boolean;
}

export interface MinionStore {
  /** Replaces the kinds that are given, and keeps the other. Bytes are a mapping that is already packed. */
  saveData(id: string, data: Partial<Record<MinionDataKind, Dict | Uint8Array>>): Promise<void>;
  data(id: string): Promise<MinionData>;
  /**
   * Yields every minion that has one of the kinds, in order of ID, a page at a time. Text keys not in `onlyKeys` are
   * left out.
   */
  allData(kinds: readonly MinionDataKind[], onlyKeys?: ReadonlySet<string>): AsyncIterable<MinionData>;
  clearData(id: string, kind: MinionDataKind): Promise<void>;
  saveSightings(sightings: readonly Sighting[]): Promise<void>;
  sightings(): Promise<Sighting[]>;
  /**
   * Drops the waiting jobs of a minion whose key has gone and, unless `keepData`, its grains, pillar, mine and
   * sighting. Its returns stay. A store that holds the keys too does that with the key, and here spares an ID that has
   * a new one.
   */
  forget(id: string, options?: { readonly keepData: boolean }): Promise<void>;
}

export interface MineStore {
  /** Sets each function's entry. With `replace`, the minion's other entries go. */
  update(id: string, entries: Dict, options: { readonly replace: boolean }): Promise<void>;
  /** Removes one function's entry, or all of the minion's. */
  remove(id: string, fun?: string): Promise<void>;
  /** Returns the entries by minion ID, in order of ID. */
  byFunction(fun: string): Promise<Map<string, Value>>;
  /** Returns the entries by function. */
  byMinion(id: string): Promise<Dict>;
}

/** The store holds only a hash of each token. */
export interface TokenStore {
  add(token: string, data: Dict, expires: number): Promise<void>;
  /** Returns undefined once the token has expired. */
  get(token: string, now: number): Promise<Dict | undefined>;
  remove(token: string): Promise<void>;
}
