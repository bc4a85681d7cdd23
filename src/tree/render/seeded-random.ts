import { randomBytes } from 'node:crypto';
import { ValueError } from '../../core/errors.js';
import { str } from '../../value/repr.js';
import type { Value } from '../../value/value.js';
import { hexDigest } from './digests.js';

const WORDS = 624;

/**
 * The Mersenne Twister (MT19937), seeded and drawn from as Python's `random` does. Trees seed it with a minion's ID
 * to spread cron jobs, so a different sequence would move every one of them.
 */
export class SeededRandom {
  readonly #state = new Uint32Array(WORDS);
  #position = WORDS;

  constructor(seed: bigint | Buffer) {
    const whole = typeof seed === 'bigint' ? seed : BigInt(`0x${seed.toString('hex')}${hexDigest(seed, 'sha512')}`);
    const digits = whole.toString(16).replace('-', '');
    const key = (digits.padStart(Math.ceil(digits.length / 8) * 8, '0').match(/.{8}/g) ?? []).reverse();
    this.#mix(key.map((word) => Number.parseInt(word, 16)));
  }

  /** A whole number from 0 up to, but not including, a positive `limit`. */
  below(limit: number): number {
    const bits = limit.toString(2).length;
    for (;;) {
      const low = this.#next() >>> Math.max(32 - bits, 0);
      const drawn = bits > 32 ? (this.#next() >>> (64 - bits)) * 2 ** 32 + low : low;
      if (drawn < limit) return drawn;
    }
  }

  #word(at: number): number {
    return this.#state[at % WORDS] ?? 0;
  }

  #mix(key: readonly number[]): void {
    const state = this.#state;
    const spread = (at: number, factor: number): number =>
      Math.imul(this.#word(at - 1) ^ (this.#word(at - 1) >>> 30), factor);
    state[0] = 19650218;
    for (let at = 1; at < WORDS; at++) state[at] = spread(at, 1812433253) + at;
    const keyed = Math.max(WORDS, key.length);
    for (let round = 0; round < keyed + WORDS - 1; round++) {
      const [at, keyAt] = [(round % (WORDS - 1)) + 1, round % key.length];
      if (round < keyed) state[at] = (this.#word(at) ^ spread(at, 1664525)) + (key[keyAt] ?? 0) + keyAt;
      else state[at] = (this.#word(at) ^ spread(at, 1566083941)) - at;
      if (at === WORDS - 1) state[0] = this.#word(at);
    }
    state[0] = 0x80000000;
  }

  #next(): number {
    if (this.#position === WORDS) {
      for (let at = 0; at < WORDS; at++) {
        const joined = (this.#word(at) & 0x80000000) | (this.#word(at + 1) & 0x7fffffff);
        this.#state[at] = this.#word(at + 397) ^ (joined >>> 1) ^ (joined & 1 ? 0x9908b0df : 0);
      }
      this.#position = 0;
    }
    let word = this.#word(this.#position++);
    word ^= word >>> 11;
    word ^= (word << 7) & 0x9d2c5680;
    word ^= (word << 15) & 0xefc60000;
    return (word ^ (word >>> 18)) >>> 0;
  }
}

/**
 * Salt's `random.sample`, which hashes the seed first.
 * Python draws from a shrinking pool when the population is small for the sample, and otherwise retries repeats.
 */
export function sample<T>(population: readonly T[], size: number, seed: Value): T[] {
  if (size < 0 || size > population.length) throw new ValueError('Sample larger than population or is negative');
  const random = new SeededRandom(
    seed === null ? randomBytes(32) : Buffer.from(hexDigest(seed instanceof Uint8Array ? seed : str(seed), 'sha512')),
  );
  const pooled = population.length <= 21 + (size > 5 ? 4 ** Math.ceil(Math.log(size * 3) / Math.log(4)) : 0);
  const pool = [...population.keys()];
  const chosen = new Set<number>();
  while (chosen.size < size) {
    const at = random.below(pool.length);
    chosen.add(pool[at] ?? 0);
    if (pooled) pool.copyWithin(at, -1).pop();
  }
  return Array.from(chosen, (at) => population[at] as T);
}
