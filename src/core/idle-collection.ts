import { setTimeout as sleep } from 'node:timers/promises';
import { getHeapStatistics } from 'node:v8';

const CHECK_MS = 500;
/** The share of its time that the event loop may work for, and still count as idle. */
const IDLE_UTILISATION = 0.05;
const LEAST_GROWTH_BYTES = 8 * 1024 * 1024;
/** A collection takes time in proportion to the heap, so a larger heap must grow by more to earn one. */
const LEAST_GROWTH_SHARE = 0.25;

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

function bytesHeld(): number {
  const heap = getHeapStatistics();
  return heap.used_heap_size + heap.external_memory;
}
