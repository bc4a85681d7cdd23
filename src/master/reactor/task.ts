/** Whom the jobs of reactions are recorded under. */
export const REACTOR_USER = 'Reactor';

/** One event for one entry of the `reactor` option, as it crosses to a thread. */
export interface ReactorTask {
  readonly location: string;
  readonly tag: string;
  /** Packed. */
  readonly data: Uint8Array;
}
