import { deepStrictEqual } from 'node:assert';
import { setTimeout as pause } from 'node:timers/promises';
import { startMasters } from '../../test/cluster/masters.js';
import { postgresServer } from '../../test/cluster/postgres.js';
import { type Node, OUR_TOOLS } from '../../test/support/fleet.js';
import { writeTree } from '../../test/support/folders.js';
import { Crowd, crowdApart } from './crowd.js';
import { FORTY_FILE_PILLAR, inFleet, seconds, timed } from './measure.js';
import { cpuSeconds, memoryMib } from './usage.js';

const MASTERS = 4;
const PROBE_PAUSE_MS = 1000;

const trueIn = (answers: object) => Object.values(answers).filter((answer) => answer === true).length;

function ping(master: Node, size: number, runs: number) {
  return timed(runs, async () => trueIn(await master.json('salt', '-t100', '*', 'test.ping')), size);
}

/** One master under a thousand simulated minions. */
export function thousand(tools: string) {
  return inFleet({}, async (fleet) => {
    const master = await (await fleet.master({}, { tools })).start();
    const crowd = new Crowd(master.config, 1000);
    const idle = cpuSeconds(master);
    await crowd.join();
    const joined = cpuSeconds(master);
    const figures = {
      '1,000 minions sign in and fetch pillar (master CPU s)': joined - idle,
      '`test.ping` to 1,000 minions (s)': await ping(master, 1000, 3),
      '`test.ping` to 1,000 minions (master CPU s)': (cpuSeconds(master) - joined) / 4,
      'Memory of the master with 1,000 minions (MiB)': memoryMib(master),
    };
    crowd.leave();
    return figures;
  });
}

/** Every minion starts a highstate at once: a 40-file pillar, 200 files to check and 200 results. Each master has its own kind. */
export function highstates(tools: string, size: number) {
  const files = Array.from({ length: 200 }, (_, n) => `app${n % 10}/${n}.conf`);
  return inFleet(Object.fromEntries(files.map((path) => [path, `${path}\n`.repeat(50)])), async (fleet) => {
    const master = await (await fleet.master({}, { tools })).start();
    const ends: unknown[] = [];
    const ours = tools === OUR_TOOLS;
    const crowd = new Crowd(master.config, size, { ours, highstate: { files, onEnd: (error) => ends.push(error) } });
    const bystander = new Crowd(master.config, 1, { ours }, 'bystander');
    await Promise.all([crowd.join(), bystander.join()]);
    writeTree(fleet.pillar, FORTY_FILE_PILLAR);
    const [before, start] = [cpuSeconds(master), performance.now()];
    const jid = /\d{20}/.exec((await master.run('salt', '--async', 'sim*', 'state.apply')).stdout)?.[0] ?? '';
    let [slowest, peak] = [0, 0];
    const probing = (async () => {
      for (; ends.length < size; await pause(PROBE_PAUSE_MS)) {
        const answered = async () =>
          deepStrictEqual(trueIn(await master.json('salt', '-t100', 'bystander0', 'test.ping')), 1);
        // A ping that gets no answer counts as the time that it waited.
        slowest = Math.max(slowest, await seconds(() => (ours ? answered() : answered().catch(() => {}))));
      }
    })();
    for (; ends.length < size; await pause(200)) peak = Math.max(peak, memoryMib(master));
    const [time, cpu] = [(performance.now() - start) / 1000, cpuSeconds(master) - before];
    await probing;
    deepStrictEqual(ends.filter(Boolean), []);
    deepStrictEqual(trueIn(await master.json('salt-run', 'jobs.exit_success', jid)), size);
    for (const each of [crowd, bystander]) each.leave();
    return {
      'All have returned (s)': time,
      "The master's CPU for each minion (ms)": (cpu * 1000) / size,
      "The master's peak memory (MiB)": peak,
      'The slowest ping meanwhile (s)': slowest,
    };
  });
}

/** Our master with this many of our minions: they join, answer, and come back after a restart. */
export function capacity(transport: string, size: number) {
  return inFleet({}, async (fleet) => {
    const master = await (await fleet.master({ transport })).start();
    const crowd = new Crowd(master.config, size, { ours: true });
    const joining = await seconds(() => crowd.join());
    const answering = await ping(master, size, 3);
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
    const resuming = cpuSeconds(master);
    await ping(master, size, 0);
    crowd.leave();
    return {
      'All join (s)': joining,
      'All answer a ping (s)': answering,
      'All are back after a restart (s)': comingBack,
      "The master's CPU for that (s)": resuming,
      'Memory (MiB)': memory,
      '`salt-key -L` (s)': listing,
      'A grain match (s)': matching,
    };
  });
}

/** Four masters over PostgreSQL, each with a quarter of the minions. */
export async function cluster(size: number) {
  const postgres = postgresServer(() => ['shared_buffers=256MB']);
  await postgres.create();
  return inFleet({}, async (fleet) => {
    const masters = await startMasters(fleet, MASTERS, { store_url: await postgres.database() });
    const total = (measure: (node: Node) => number) => masters.reduce((sum, master) => sum + measure(master), 0);
    const cpu = () => [total(cpuSeconds), cpuSeconds(postgres)];
    const idle = cpu();
    const crowds = masters.map(({ config }, n) => crowdApart(config, size / MASTERS, `sim${n}-`));
    try {
      const joining = await seconds(() => Promise.all(crowds.map(({ joined }) => joined)));
      const joined = cpu();
      const answering = await ping(masters[0], size, 3);
      const pinged = cpu();
      return {
        'All join (s)': joining,
        "The masters' CPU for that (s)": joined[0] - idle[0],
        "PostgreSQL's CPU for that (s)": joined[1] - idle[1],
        'All answer a ping (s)': answering,
        "The masters' CPU for a ping (s)": (pinged[0] - joined[0]) / 4,
        "PostgreSQL's CPU for a ping (s)": (pinged[1] - joined[1]) / 4,
        "The masters' memory (MiB)": total(memoryMib),
      };
    } finally {
      for (const crowd of crowds) crowd.leave();
    }
  }).finally(postgres.remove);
}
