import { deepStrictEqual } from 'node:assert';
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { dict } from '../../src/value/value.js';
import { Fleet, type Node } from '../../test/support/fleet.js';
import { writeTree } from '../../test/support/folders.js';
import { inParallel, SimulatedMinion, sharedIdentity } from './simulator.js';
import { cpuSeconds, median, memoryMib } from './usage.js';

/** By name. Less is better for every one. */
export type Figures = Record<string, number>;

const JOINING_AT_ONCE = 50;
const PILLAR = { 'top.sls': "base: {'*': [app]}", 'app.sls': 'app: {port: 8080, owner: {{ grains.id }}}' };

async function seconds(work: () => Promise<unknown>) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/** The median time of a whole command, after one run that is not counted. Every run's output is checked. */
async function timed(runs: number, command: () => Promise<unknown>, expected: unknown) {
  const times = [];
  for (let run = 0; run <= runs; run++)
    times.push(await seconds(async () => deepStrictEqual(await command(), expected)));
  return median(times.slice(1));
}

async function inFleet(states: Record<string, string>, measure: (fleet: Fleet) => Promise<Figures>) {
  const fleet = new Fleet({ states, pillar: PILLAR });
  try {
    return await measure(fleet);
  } finally {
    await fleet.close();
  }
}

/** An operator's commands, on a master with ten real minions. */
export function everyday(tools: string) {
  const templates = Array.from({ length: 200 }, (_, n) => [`files/${n}.j2`, `n=${n} port={{ pillar.app.port }}\n`]);
  const many = `{% for n in range(200) %}
{{ grains.out }}/{{ n }}.conf:
  file.managed: [source: 'salt://files/{{ n }}.j2', template: jinja, makedirs: True]
{% endfor %}`;
  return inFleet({ ...Object.fromEntries(templates), 'many.sls': many }, async (fleet) => {
    writeTree(fleet.dir, { blob: randomBytes(32 << 20) });
    const master = await (await fleet.master({ file_recv: true }, { tools })).start();
    const ids = Array.from({ length: 10 }, (_, n) => `m${n}`);
    const grains = { out: join(fleet.dir, 'out') };
    const minions = await Promise.all(ids.map((id) => fleet.minion(master, id, { grains }, { tools }).start()));
    const local = fleet.masterless('local', {}, { tools });
    await master.untilAnswering(...ids);
    const salt = (...args: string[]) => master.json('salt', '-t100', ...args);
    const applied = async () =>
      Object.values<{ result: boolean }>((await salt('m0', 'state.apply', 'many')).m0).filter((state) => state.result)
        .length;
    const times = {
      '`salt m0 test.ping` (s)': await timed(7, () => salt('m0', 'test.ping'), { m0: true }),
      '`cmd.run` on 10 minions (s)': await timed(
        5,
        () => salt('*', 'cmd.run', 'echo hi'),
        Object.fromEntries(ids.map((id) => [id, 'hi'])),
      ),
      '`state.apply`, 200 templated files, no change (s)': await timed(5, applied, 200),
      '`cp.push`, 32 MiB (s)': await timed(3, () => salt('m0', 'cp.push', join(fleet.dir, 'blob')), { m0: true }),
      '`salt-call --local test.ping` (s)': await timed(7, () => local.json('salt-call', '--local', 'test.ping'), {
        local: true,
      }),
    };
    await pause(2000);
    return {
      ...times,
      'Memory of the master (MiB)': memoryMib(master),
      'Memory of an idle minion (MiB)': memoryMib(minions[9]),
    };
  });
}

/** Simulated minions, with about as many grains as a real one has. */
class Crowd {
  readonly #minions: SimulatedMinion[];

  constructor(
    private readonly master: Node,
    readonly size: number,
  ) {
    const identity = sharedIdentity();
    const usual = Object.fromEntries(
      Array.from({ length: 60 }, (_, n) => [`grain${n}`, n % 4 ? `value of grain ${n}` : ['one', 'two', 'three']]),
    );
    this.#minions = Array.from(
      { length: size },
      (_, n) => new SimulatedMinion(`sim${n}`, master, identity, dict({ ...usual, rack: n % 100 })),
    );
  }

  join() {
    return inParallel(this.#minions, JOINING_AT_ONCE, (minion) => minion.join());
  }

  leave() {
    for (const minion of this.#minions) minion.leave();
  }

  ping(runs: number) {
    const answers = async () =>
      Object.values(await this.master.json('salt', '-t100', '*', 'test.ping')).filter((answer) => answer === true)
        .length;
    return timed(runs, answers, this.size);
  }
}

/** One master under a thousand simulated minions. */
export function thousand(tools: string) {
  return inFleet({}, async (fleet) => {
    const master = await (await fleet.master({}, { tools })).start();
    const crowd = new Crowd(master, 1000);
    const idle = cpuSeconds(master);
    await crowd.join();
    const joined = cpuSeconds(master);
    const ping = await crowd.ping(3);
    const figures = {
      '1,000 minions sign in and fetch pillar (master CPU s)': joined - idle,
      '`test.ping` to 1,000 minions (s)': ping,
      '`test.ping` to 1,000 minions (master CPU s)': (cpuSeconds(master) - joined) / 4,
      'Memory of the master with 1,000 minions (MiB)': memoryMib(master),
    };
    crowd.leave();
    return figures;
  });
}

/** Our master with this many simulated minions: they join, answer, and come back after a restart. */
export function capacity(transport: string, size: number) {
  return inFleet({}, async (fleet) => {
    const master = await (await fleet.master({ transport })).start();
    const crowd = new Crowd(master, size);
    const joining = await seconds(() => crowd.join());
    const ping = await crowd.ping(3);
    const memory = memoryMib(master);
    const listed = async () => (await master.json('salt-key', '-L')).minions.length;
    const matched = async () => (await master.json('salt', '--preview-target', '-G', 'rack:7')).length;
    const [listing, matching] = [await timed(3, listed, size), await timed(3, matched, size / 100)];
    await master.kill();
    crowd.leave();
    const comingBack = await seconds(async () => {
      await master.start();
      await crowd.join();
    });
    await crowd.ping(0);
    crowd.leave();
    return {
      'All join (s)': joining,
      'All answer a ping (s)': ping,
      'All are back after a restart (s)': comingBack,
      'Memory (MiB)': memory,
      '`salt-key -L` (s)': listing,
      'A grain match (s)': matching,
    };
  });
}
