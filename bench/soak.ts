// Checks that the master's memory and open files stay flat: npm run soak [-- --count=N --transport=NAME]

import { parseArgs } from 'node:util';
import { LIST_PRESENCE } from '../src/protocol/operator/commands.js';
import { Fleet, type Node, TRANSPORTS } from '../test/support/fleet.js';
import { operatorOf } from './lab/operator.js';
import { inParallel, SimulatedMinion, sharedIdentity } from './lab/simulator.js';
import { median, memoryMib, openFiles } from './lab/usage.js';

const MINIONS = 10;
const JOBS_AT_ONCE = 4;
const STAGES = 100;
const ALLOWED_DRIFT = 0.1;
const LONGEST_MS = 30 * 60_000;

/** Large enough that the stalled subscriber's queue fills early on either transport. */
const PADDING = 'x'.repeat(16 * 1024);

const { values: flags } = parseArgs({
  options: { count: { type: 'string', default: '100000' }, transport: { type: 'string' } },
});

/** Each stage has a hundredth of the sign-ins and returns, and ends with a reading. */
async function soak(master: Node, count: number) {
  const [identity, operator, signal] = [sharedIdentity(), await operatorOf(master), AbortSignal.timeout(LONGEST_MS)];
  const minions = Array.from({ length: MINIONS }, (_, n) => new SimulatedMinion(`sim${n}`, master.config, identity));
  const stalled = new SimulatedMinion('stalled', master.config, identity);
  for (const minion of [...minions, stalled]) await minion.join();
  stalled.stall();
  let returns = 0;
  const publish = async () => {
    // The stalled minion is targeted too, or tcp would send it nothing. Nobody waits for its answer.
    let awaited = MINIONS;
    for await (const event of operator.run(
      { target: { type: 'glob', expression: '*' }, fun: 'test.echo', arg: [PADDING], timeout: 60 },
      signal,
    )) {
      if (event.type === 'return' && --awaited === 0) break;
    }
    returns += MINIONS - awaited;
  };
  const rounds = Array.from({ length: Math.ceil(count / STAGES / MINIONS) });
  const readings = [];
  for (let stage = 0; stage < STAGES; stage++) {
    await Promise.all([
      inParallel(rounds, JOBS_AT_ONCE, publish),
      inParallel(rounds, 1, () => Promise.all(minions.map((minion) => minion.signInAgain()))),
    ]);
    await operator.ask(LIST_PRESENCE, {});
    readings.push({ memory: memoryMib(master, 'Rss'), files: openFiles(master) });
  }
  for (const minion of [...minions, stalled]) minion.leave();
  return { signIns: STAGES * rounds.length * MINIONS, returns, readings };
}

for (const transport of flags.transport ? [flags.transport] : TRANSPORTS) {
  const fleet = new Fleet();
  try {
    const { signIns, returns, readings } = await soak(
      await (await fleet.master({ transport })).start(),
      Number(flags.count),
    );
    console.log(`${transport}: ${signIns} sign-ins, ${returns} returns`);
    if (returns !== signIns) process.exitCode = 1;
    for (const measure of ['memory', 'files'] as const) {
      // One reading depends on when garbage was last collected, so each figure is the median of five.
      const upTo = (stage: number) => median(readings.slice(stage - 5, stage).map((reading) => reading[measure]));
      const tenths = Array.from({ length: 10 }, (_, tenth) => upTo(((tenth + 1) * STAGES) / 10));
      const drift = tenths[9] / tenths[0] - 1;
      console.log(
        `  ${measure} at each tenth: ${tenths.map(Math.round).join(' ')}; change ${(drift * 100).toFixed(1)}%`,
      );
      if (drift > ALLOWED_DRIFT) process.exitCode = 1;
    }
  } finally {
    await fleet.close();
  }
}
console.log(process.exitCode ? 'The soak failed.' : 'Memory and open files stayed within 10%.');
