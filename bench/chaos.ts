// Runs jobs on real daemons while killing them and breaking their links, then checks that no result was lost and
// no job ran twice: npm run chaos [-- --short --seed=N --transport=NAME]

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { SaltError } from '../src/core/errors.js';
import type { Fleet as Operator } from '../src/plugin/fleet.js';
import { GET_RETURNS } from '../src/protocol/operator/commands.js';
import { dumpJson } from '../src/value/json.js';
import { dict } from '../src/value/value.js';
import { Fleet, killProcessesOf, type Node, TRANSPORTS, until } from '../test/support/fleet.js';
import { writeTree } from '../test/support/folders.js';
import { Cable } from './lab/cable.js';
import { operatorOf } from './lab/operator.js';

const { values: flags } = parseArgs({
  options: { short: { type: 'boolean' }, seed: { type: 'string', default: '1' }, transport: { type: 'string' } },
});
const SIZE = flags.short ? { minions: 5, runs: 300, faults: 10 } : { minions: 20, runs: 5000, faults: 60 };
const LONGEST_MS = 15 * 60_000;
const SETTLING_MS = 180_000;
const FAULTS = ['master killed', 'minion killed', 'minion and its jobs killed', 'link cut', 'link silenced'] as const;

/** Gives whole numbers below a bound, the same ones for the same seed. */
function dice(seed: number) {
  let state = seed;
  return (below: number) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((state / 2 ** 32) * below);
  };
}

class Chaos {
  readonly fleet = new Fleet();
  readonly faults = new Map<string, number>();
  /** Published with `--deliver-within`, so every minion must come to have a result. */
  readonly #kept = new Set<string>();
  readonly #ledger = join(this.fleet.dir, 'ledger');
  readonly #members: { id: string; node: Node; cable: Cable }[] = [];
  #master!: Node;
  #operator!: Operator;

  async start(transport: string) {
    writeTree(this.fleet.dir, { ledger: '' });
    this.#master = await (await this.fleet.master({ transport, heartbeat_interval: 1 })).start();
    this.#operator = await operatorOf(this.#master);
    for (let n = 0; n < SIZE.minions; n++) {
      const [id, cable] = [`m${n}`, new Cable()];
      const master_port = await cable.forward(Number(this.#master.config.ret_port));
      const publish_port = await cable.forward(Number(this.#master.config.publish_port));
      const node = this.fleet.minion(this.#master, id, { master_port, publish_port, heartbeat_interval: 1 });
      this.#members.push({ id, cable, node: await node.start({ MINION: id }) });
    }
    await this.#master.untilAnswering(...this.#members.map(({ id }) => id));
  }

  async rage(seed: number) {
    const signal = AbortSignal.timeout(LONGEST_MS);
    const [jobDice, faultDice] = [dice(seed), dice(seed + 1)];
    let raging = true;
    const publishing = (async () => {
      for (let job = 0; raging; job++) await this.#publish(`job${job}`, jobDice, signal);
    })();
    try {
      for (let count = 0; count < SIZE.faults || this.runs().length < SIZE.runs; count++) {
        await pause(200 + faultDice(1000), undefined, { signal });
        await this.#strike(FAULTS[count % FAULTS.length], faultDice);
      }
    } finally {
      raging = false;
      await publishing;
    }
  }

  /** Each run of a job on a minion, as the job itself wrote it down. */
  runs() {
    return readFileSync(this.#ledger, 'utf8').split('\n').slice(0, -1);
  }

  /** Waits for the fleet to deliver what it holds, and gives what is still wrong. */
  async audit() {
    let verdict = await this.#compare();
    await until(async () => {
      await pause(1000);
      verdict = await this.#compare();
      return verdict.lost.length === 0;
    }, SETTLING_MS).catch(() => {});
    return verdict;
  }

  async close() {
    for (const { cable } of this.#members) cable.close();
    await this.fleet.close();
  }

  /** Does not wait for results, so that faults find jobs at every stage. */
  async #publish(name: string, roll: (below: number) => number, signal: AbortSignal) {
    const command = `echo ${name} $MINION >> ${this.#ledger}; sleep 0.${roll(4)}; echo done-${name}`;
    const call =
      roll(4) === 0
        ? { fun: 'state.single', arg: ['cmd.run', command, dict({ __kwarg__: true, concurrent: true })] }
        : { fun: 'cmd.run', arg: [command] };
    const deliverWithin = roll(4) === 0 ? 3600 : undefined;
    try {
      for await (const event of this.#operator.run(
        { target: { type: 'glob', expression: '*' }, ...call, timeout: 5, detach: true, deliverWithin },
        signal,
      )) {
        if (event.type === 'published' && deliverWithin) this.#kept.add(name);
      }
    } catch (error) {
      // The master is down, and the command has said so.
      if (!(error instanceof SaltError)) throw error;
    }
    await pause(SIZE.minions * 20);
  }

  async #strike(fault: (typeof FAULTS)[number], roll: (below: number) => number) {
    const { id, node, cable } = this.#members[roll(this.#members.length)];
    this.faults.set(fault, (this.faults.get(fault) ?? 0) + 1);
    if (fault === 'master killed') await this.#master.kill();
    else if (fault === 'link cut') cable.cut();
    else if (fault === 'link silenced') cable.silence();
    else await node.kill();
    if (fault === 'minion and its jobs killed') killProcessesOf(node.root);
    await pause(roll(1000));
    cable.mend();
    if (!this.#master.process) await this.#master.start();
    if (!node.process) await node.start({ MINION: id });
  }

  async #compare() {
    const runs = this.runs();
    const stored = new Map<string, string>();
    for (const [jid, job] of Object.entries(await this.#master.json('salt-run', 'jobs.list_jobs'))) {
      const name = /echo (job\d+)/.exec(JSON.stringify(job))?.[1];
      for (const [id, result] of await this.#operator.ask(GET_RETURNS, { jid })) {
        const text = dumpJson(result.get('return') ?? null);
        const whole = new RegExp(`(^|"stdout": )"done-${name}"`).test(text);
        stored.set(`${name} ${id}`, whole ? 'result' : text.includes('interrupted') ? 'interrupted' : text);
      }
    }
    const promised = [...this.#kept].flatMap((name) => this.#members.map(({ id }) => `${name} ${id}`));
    const explained = (run: string) => stored.get(run) === 'result' || stored.get(run) === 'interrupted';
    return {
      runs: runs.length,
      interrupted: runs.filter((run) => stored.get(run) === 'interrupted').length,
      twice: runs.toSorted().filter((run, at, sorted) => run === sorted[at - 1]),
      lost: [...new Set([...runs, ...promised])]
        .filter((run) => !explained(run))
        .map((run) => `${run}: ${stored.get(run) ?? 'nothing stored'}`),
    };
  }
}

for (const transport of flags.transport ? [flags.transport] : TRANSPORTS) {
  const chaos = new Chaos();
  try {
    await chaos.start(transport);
    await chaos.rage(Number(flags.seed));
    const { runs, interrupted, twice, lost } = await chaos.audit();
    console.log(
      `${transport}, seed ${flags.seed}: ${runs} runs on ${SIZE.minions} minions; ${interrupted} interrupted, ${lost.length} lost, ${twice.length} ran twice`,
    );
    console.log(`  faults: ${Array.from(chaos.faults, ([fault, count]) => `${count} ${fault}`).join(', ')}`);
    for (const problem of [...twice.map((run) => `${run}: ran twice`), ...lost].slice(0, 20))
      console.log(`  ${problem}`);
    if (twice.length + lost.length > 0) process.exitCode = 1;
  } finally {
    await chaos.close();
  }
}
console.log(process.exitCode ? 'The chaos run failed.' : 'Every job that ran is in the store, and none ran twice.');
