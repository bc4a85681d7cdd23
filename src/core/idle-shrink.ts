import { setImmediate as nextTurn } from 'node:timers/promises';
import { getHeapStatistics } from 'node:v8';

const IDLE_MS = 1000;
const LEAST_GROWTH_BYTES = 4 * 1024 * 1024;
/** Shrinking takes time in proportion to the heap, so a larger heap must grow by more to earn it. */
const LEAST_GROWTH_SHARE = 0.25;

/**
 * Gives memory back to the system once a process that works in rare bursts has paused. It keeps its code and caches.
 * Unlike `collectWhenIdle`, this never wakes an idle process, and also gives up the room that V8 keeps for new objects.
 */
export class IdleShrinker {
  #inProgress = 0;
  #least = bytesHeld();
  #timer: NodeJS.Timeout | undefined;

  /** Counts all that the process has done so far as work that has just ended. */
  afterStart(): void {
    this.#least = 0;
    void this.during(Promise.resolve());
  }

  /** Says that there is work, until this promise settles. */
  async during<T>(work: Promise<T>): Promise<T> {
    this.#least = Math.min(this.#least, bytesHeld());
    this.#inProgress++;
    clearTimeout(this.#timer);
    try {
      return await work;
    } finally {
      // A Node that was built without its inspector merely stays larger.
      if (--this.#inProgress === 0) this.#timer = setTimeout(() => this.#shrink().catch(() => {}), IDLE_MS).unref();
    }
  }

  async #shrink(): Promise<void> {
    if (bytesHeld() - this.#least < Math.max(LEAST_GROWTH_BYTES, this.#least * LEAST_GROWTH_SHARE)) return;
    // This is Node's only way to tell V8 that memory is short. The session is within the process, and opens no port.
    const session = new (await import('node:inspector')).Session();
    session.connect();
    await new Promise((resolve) => session.post('HeapProfiler.collectGarbage', resolve));
    // V8 holds a lock while it answers, which disconnecting would wait for.
    await nextTurn();
    session.disconnect();
    this.#least = bytesHeld();
  }
}

function bytesHeld(): number {
  const heap = getHeapStatistics();
  return heap.total_physical_size + heap.external_memory;
}
