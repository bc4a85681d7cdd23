/** One runner or wheel function for a runner process. */
export interface RunOrder {
  readonly jid: string;
  /** Whose name the jobs that it publishes carry. */
  readonly user: string;
  readonly cause: string | undefined;
  /** Packed, as is the call. Only the first order that a process gets has them. */
  readonly opts: Uint8Array | undefined;
  readonly call: Uint8Array;
}

export interface RunReport {
  readonly jid: string;
  readonly result: Uint8Array;
}
