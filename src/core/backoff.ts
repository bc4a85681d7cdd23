import { setTimeout as sleep } from 'node:timers/promises';

/** Returns between half of the time and all of it, so that minions which failed together do not retry together. */
function jittered(ms: number): number {
  return (ms * (1 + Math.random())) / 2;
}

/** Pauses that double up to a ceiling. */
export class Backoff {
  #nextMs: number;

  constructor(
    private readonly firstMs: number,
    private readonly longestMs: number,
  ) {
    this.#nextMs = firstMs;
  }

  next(): number {
    const pause = jittered(this.#nextMs);
    this.#nextMs = Math.min(this.#nextMs * 2, Math.max(this.longestMs, this.firstMs));
    return pause;
  }

  wait(signal?: AbortSignal): Promise<void> {
    return sleep(this.next(), undefined, { signal });
  }

  reset(): void {
    this.#nextMs = this.firstMs;
  }
}
