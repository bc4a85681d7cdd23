// Runs jobs on real daemons while breaking them, their links and their disks, and then checks the guarantees:
// npm run chaos [-- --short --seed=N --transport=NAME --masters=N]

import { setTimeout as pause } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { TRANSPORTS } from '../test/support/fleet.js';
import { audit } from './chaos/audit.js';
import { type Dice, dice } from './chaos/dice.js';
import { FAULTS, type Fault, LARGE_RESULT_LINES, type Victims } from './chaos/faults.js';
import { Jobs } from './chaos/jobs.js';
import { type Form, Site } from './chaos/site.js';

const { values: flags } = parseArgs({
  options: {
    short: { type: 'boolean' },
    seed: { type: 'string', default: '1' },
    transport: { type: 'string' },
    masters: { type: 'string' },
  },
});
const SIZE = flags.short ? { minions: 5, runs: 300, faults: 0 } : { minions: 20, runs: 25_000, faults: 250 };
const LONGEST_MS = 60 * 60_000;
const FAULTS_AT_ONCE = 3;

/** Gives one of each fault first, so that a short run has them all, and then each as often as its weight says. */
function* faultsInTurn(kinds: readonly Fault[], roll: Dice): Generator<Fault, never> {
  const round = [...kinds];
  for (;;) {
    if (round.length === 0) round.push(...kinds.flatMap((fault) => Array<Fault>(fault.weight).fill(fault)));
    yield* round.splice(roll(round.length), 1);
  }
}

/** Gives the number of faults of each kind. */
async function causeFaults(site: Site, jobs: Jobs, roll: Dice, signal: AbortSignal): Promise<Map<string, number>> {
  const counts = new Map<string, number>();
  const kinds = FAULTS.filter(({ needsCluster }) => !needsCluster || site.postgres);
  const faults = faultsInTurn(kinds, roll);
  const broken = new Set<object>();
  const pick = <T>(items: readonly T[]): T => items[roll(items.length)];
  let drawn = 0;
  const lane = async (): Promise<void> => {
    while (drawn < Math.max(SIZE.faults, kinds.length) || jobs.runs().length < SIZE.runs) {
      const fault = faults.next().value;
      const victims: Victims = { site, jobs, roll, master: pick(site.masters), minion: pick(site.minions) };
      const part = fault.part(victims);
      drawn++;
      do await pause(200 + roll(1000), undefined, { signal });
      while (broken.has(part));
      broken.add(part);
      await fault.run(victims);
      broken.delete(part);
      counts.set(fault.name, (counts.get(fault.name) ?? 0) + 1);
    }
  };
  await Promise.all(Array.from({ length: FAULTS_AT_ONCE }, lane));
  return counts;
}

async function publishUntil(done: AbortSignal, site: Site, jobs: Jobs, roll: Dice): Promise<void> {
  while (!done.aborted) {
    const large = roll(20) === 0 && { minion: site.minions[roll(SIZE.minions)].id, lines: roll(LARGE_RESULT_LINES) };
    await jobs.publish({ work: `sleep 0.${roll(4)}`, asState: roll(4) === 0, kept: roll(4) === 0, ...large });
    await pause(SIZE.minions * 20);
  }
}

/** Prints what happened, and says whether every guarantee held. */
async function run(form: Form, seed: number): Promise<boolean> {
  const [site, signal, done] = [new Site(form), AbortSignal.timeout(LONGEST_MS), new AbortController()];
  try {
    await site.start();
    const jobs = new Jobs(site, dice(seed), signal);
    const [faults] = await Promise.all([
      causeFaults(site, jobs, dice(seed + 1), signal).finally(() => done.abort()),
      publishUntil(done.signal, site, jobs, dice(seed + 2)),
    ]);
    const { runs, interrupted, notRun, problems } = await audit(site, jobs);
    const total = [...faults.values()].reduce((sum, count) => sum + count);
    console.log(`${form.transport}, ${form.masters} master(s), seed ${seed}: ${runs} runs and ${total} faults`);
    console.log(`  faults: ${Array.from(faults, ([name, count]) => `${count} ${name}`).join(', ')}`);
    console.log(`  stored as interrupted: ${interrupted}; stored as not run: ${notRun}`);
    for (const [kind, found] of Object.entries(problems)) {
      console.log([`  ${kind}: ${found.length}`, ...found.slice(0, 20)].join('\n    '));
    }
    return Object.values(problems).every((found) => found.length === 0);
  } finally {
    await site.close();
  }
}

for (const masters of flags.masters ? [Number(flags.masters)] : [1, 3]) {
  for (const transport of flags.transport ? [flags.transport] : TRANSPORTS) {
    if (!(await run({ transport, masters, minions: SIZE.minions }, Number(flags.seed)))) process.exitCode = 1;
  }
}
console.log(
  process.exitCode ? 'The chaos run failed.' : 'No result was lost, no job ran twice, and no verdict was false.',
);
