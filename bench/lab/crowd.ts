import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { dict } from '../../src/value/value.js';
import { type Behaviour, inParallel, type MasterConfig, SimulatedMinion, sharedIdentity } from './simulator.js';

const JOINING_AT_ONCE = 50;

/** Simulated minions, with about as many grains as a real one has. */
export class Crowd {
  readonly #minions: SimulatedMinion[];

  constructor(master: MasterConfig, size: number, behaviour: Behaviour = {}, prefix = 'sim') {
    const identity = sharedIdentity();
    const usual = Object.fromEntries(
      Array.from({ length: 60 }, (_, n) => [`grain${n}`, n % 4 ? `value of grain ${n}` : ['one', 'two', 'three']]),
    );
    this.#minions = Array.from(
      { length: size },
      (_, n) =>
        new SimulatedMinion(prefix + n, master, identity, { ...behaviour, grains: dict({ ...usual, rack: n % 100 }) }),
    );
  }

  join() {
    return inParallel(this.#minions, JOINING_AT_ONCE, (minion) => minion.join());
  }

  leave() {
    for (const minion of this.#minions) minion.leave();
  }
}

/** Has a crowd of our minions join from a process of its own, as one process may not open enough connections. */
export function crowdApart(master: MasterConfig, size: number, prefix: string) {
  const child = fork(fileURLToPath(import.meta.url), ['--crowd']);
  child.send({ master, size, prefix });
  const ended = once(child, 'exit').then(() => Promise.reject(new Error(`The minions ${prefix}* did not all join.`)));
  return { joined: Promise.race([once(child, 'message'), ended]), leave: () => child.kill() };
}

/** This is the other side of `crowdApart`. */
export async function serveCrowd() {
  process.on('disconnect', () => process.exit());
  const [{ master, size, prefix }] = await once(process, 'message');
  await new Crowd(master, size, { ours: true }, prefix).join();
  process.send?.('joined');
  await once(process, 'disconnect');
}
