/** Data from the master. An integer beyond 2^53 is a bigint, `1.0` is 1, and a mapping's keys are text. */
export type Data = null | boolean | number | bigint | string | Uint8Array | Data[] | { [key: string]: Data };

export interface ConnectOptions {
  /** The folder of the master's config. Default: `SALT_CONFIG_DIR`, or /etc/salt. */
  readonly configDir?: string;
  /** Act as a user of `external_auth` instead of this process's account. */
  readonly auth?:
    | { readonly eauth: string; readonly username: string; readonly password: string }
    | { readonly token: string };
}

export interface CallOptions {
  readonly args?: readonly unknown[];
  readonly kwargs?: Readonly<Record<string, unknown>>;
  /** Ends the wait by throwing its reason. What has started goes on. */
  readonly signal?: AbortSignal;
}

export interface RunOptions extends CallOptions {
  /** Salt's `tgt_type`. Default: `glob` for text, and `list` for an array. */
  readonly targetType?: string;
  /** Seconds to wait for a minion that is not running the job. Default: the master's `timeout`. */
  readonly timeout?: number;
}

/** `ok` is true only for a result with exit status 0. */
export type MinionResult = { readonly id: string; readonly jid: string; readonly ok: boolean } & (
  | { readonly returned: true; readonly value: Data; readonly retcode: number }
  | { readonly returned: false; readonly reason: string }
);

export interface RunnerResult {
  readonly jid: string;
  readonly ok: boolean;
  readonly value: Data;
}

export interface SaltEvent {
  readonly tag: string;
  readonly data: { [key: string]: Data };
}

export interface Client {
  /** Publishes the job when iteration starts, and gives one result for each targeted minion as it comes. */
  run(target: string | readonly string[], fun: string, options?: RunOptions): AsyncIterable<MinionResult>;
  runner(fun: string, options?: CallOptions): Promise<RunnerResult>;
  /** The events whose tag matches a glob, from the moment that this resolves. */
  events(tag?: string, options?: { readonly signal?: AbortSignal }): Promise<AsyncIterable<SaltEvent>>;
  /** Ends every event stream, fails every other wait, and revokes the token that a password was exchanged for. */
  close(): Promise<void>;
}

/** Later releases may add codes. */
export type ErrorCode = 'denied' | 'unavailable' | 'no-match' | 'invalid' | 'closed';
