/** One event for one entry of the `reactor` option, as it crosses to a thread. */
export interface ReactorTask {
  readonly location: string;
  readonly tag: string;
  /** The event's data, packed. */
  readonly data: Uint8Array;
}
