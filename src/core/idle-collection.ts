import { setTimeout as sleep } from 'node:timers/promises';
import { getHeapStatistics } from 'node:v8';

const CHECK_MS = 500;
/** The share of its time that the event loop may work for, and still count as idle. */
const IDLE_UTILISATION = 0.05;
const LEAST_GROWTH_BYTES = 8 * 1024 * 1024;
/** A collection takes time in proportion to the heap, so a larger heap must grow by more to earn one. */
const LEAST_GROWTH_SHARE = 0.25;
/** Smaller messages make enough other garbage for V8 to collect often by itself. */
const BULK_BYTES = 256 * 1024;
const BULK_BYTES_BETWEEN_COLLECTIONS = 2_000_000;

/**
 * Frees the memory that a burst of work left behind, once the process is idle. V8 frees a large buffer only when it
 * collects the few bytes that point to it, which an idle daemon gives it no cause to do. This needs `--expose-gc`.
 */
export async function collectWhenIdle(signal: AbortSignal): Promise<void> {
  const collect = globalThis.gc;
  if (!collect) return;
  for (let least = bytesHeld(); ; ) {
    const before = performance.eventLoopUtilization();
    await sleep(CHECK_MS, undefined, { signal });
    const held = bytesHeld();
    least = Math.min(least, held);
    if (held - least < Math.max(LEAST_GROWTH_BYTES, least * LEAST_GROWTH_SHARE)) continue;
    if (performance.eventLoopUtilization(before).utilization > IDLE_UTILISATION) continue;
    collect();
    least = bytesHeld();
  }
}

/**
 * Frees short-lived buffers as large messages arrive. V8 would let dozens of MiB pile up first, and the C library can
 * seldom give those back to the system. This needs `--expose-gc` too.
 */
export class BulkCollector {
  #bytes = 0;

  handled(bytes: number): void {
    if (bytes < BULK_BYTES) return;
    this.#bytes += bytes;
    if (this.#bytes < BULK_BYTES_BETWEEN_COLLECTIONS) return;
    this.#bytes = 0;
    globalThis.gc?.({ type: 'minor' });
  }
}

function bytesHeld(): number {
  const heap = getHeapStatistics();
  return heap.used_heap_size + heap.external_memory;
}
