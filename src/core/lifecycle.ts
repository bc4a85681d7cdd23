import { setMaxListeners } from 'node:events';

/** A timer that is set for longer fires at once. */
export const LONGEST_TIMER_MS: number = 2 ** 31 - 1;

/** Runs until the signal aborts, and returns once it has fully stopped. */
export type Service = (signal: AbortSignal) => Promise<void>;

/** Runs the services until `parent` aborts or one fails, which stops the rest. Throws the first failure. */
export async function runTogether(parent: AbortSignal, services: readonly Service[]): Promise<void> {
  const group = new AbortController();
  // Each service listens, and Node would warn of a leak past ten.
  setMaxListeners(0, group.signal);
  const release = onAbort(parent, () => group.abort(parent.reason));
  const failures: unknown[] = [];
  await Promise.all(
    services.map(async (serve) => {
      try {
        await serve(group.signal);
      } catch (error) {
        if (!isAbort(error, group.signal)) failures.push(error);
        group.abort(error);
      }
    }),
  );
  release();
  if (failures.length > 0) throw failures[0];
}

/** Whether the error only reports that the signal aborted. */
export function isAbort(error: unknown, signal: AbortSignal): boolean {
  return signal.aborted && (error === signal.reason || (error instanceof Error && error.name === 'AbortError'));
}

/** Calls `react` when the signal aborts, or at once if it has. Returns the function that removes the listener. */
export function onAbort(signal: AbortSignal | undefined, react: () => void): () => void {
  if (signal?.aborted) react();
  else signal?.addEventListener('abort', react, { once: true });
  return () => signal?.removeEventListener('abort', react);
}

export function untilAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => onAbort(signal, resolve));
}
