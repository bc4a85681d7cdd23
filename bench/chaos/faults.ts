import { execFileSync } from 'node:child_process';
import { openSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { str } from '../../src/value/repr.js';
import { killProcessesOf, type Node, until } from '../../test/support/fleet.js';
import { NOT_RUN } from './audit.js';
import type { Dice } from './dice.js';
import type { Disk } from './disk.js';
import type { Jobs } from './jobs.js';
import type { Master, Minion, Site } from './site.js';

/** These are the master and the minion that chance has chosen for one fault. */
export interface Victims {
  readonly site: Site;
  readonly jobs: Jobs;
  readonly roll: Dice;
  readonly master: Master;
  readonly minion: Minion;
}

export interface Fault {
  readonly name: string;
  /** The fault comes this many times in each round. */
  readonly weight: number;
  readonly needsCluster?: true;
  /** No other fault touches this part meanwhile. */
  readonly part: (victims: Victims) => object;
  /** Breaks the part, and mends it after a while. */
  readonly run: (victims: Victims) => Promise<void>;
}

/** A result of this many lines is 2 MB. */
export const LARGE_RESULT_LINES = 300_000;
const SLOWEST_RESULT_MS = 300_000;
const LARGEST_FLOOD = 5000;
const NO_DATABASE = /salt-master stopped: .*PostgreSQL.*\n$/;

/** A daemon that has ended by itself would otherwise be started again unnoticed. */
function checkAlive(node: Node): void {
  if ((node.process?.exitCode ?? node.process?.signalCode ?? null) !== null)
    throw new Error(`The daemon in ${node.root} ended by itself:\n${node.logs().slice(-4000)}`);
}

async function restart(node: Node, signal: NodeJS.Signals, downMs: number, environment = {}): Promise<void> {
  checkAlive(node);
  await node.kill(signal);
  await startAfter(downMs, node, environment);
}

async function startAfter(downMs: number, node: Node, environment: object): Promise<void> {
  await pause(downMs);
  // A master exits if PostgreSQL is away as it starts, and its service manager would then start it again.
  await node.start(environment).catch((error) => {
    if (!NO_DATABASE.test(error.message)) throw error;
    return startAfter(500, node, environment);
  });
}

/** The longer freezes outlast three heartbeats, and the cluster's wait for a silent master. */
async function freeze(node: Node, roll: Dice): Promise<void> {
  node.process?.kill('SIGSTOP');
  await pause(500 + roll(6500));
  node.process?.kill('SIGCONT');
}

async function fill(disk: Disk, roll: Dice): Promise<void> {
  await disk.fill();
  await pause(1000 + roll(3000));
  disk.free();
}

async function breakLink({ minion: { cable }, roll }: Victims, how: 'cut' | 'silence'): Promise<void> {
  cable[how]();
  await pause(roll(1000));
  cable.mend();
}

/**
 * The result needs 10 s, over three times the request timeout. The link is either cut while it is on its way, or stays
 * slow until it has arrived.
 */
async function slowLink(victims: Victims): Promise<void> {
  const { minion, jobs, roll } = victims;
  minion.cable.slow(200_000);
  const jid = await jobs.publish({ minion: minion.id, lines: LARGE_RESULT_LINES, kept: true });
  await pause(4000 + roll(6000));
  if (roll(2)) await breakLink(victims, 'cut');
  else if (jid) await until(() => pause(1000).then(() => jobs.hasResult(jid, minion.id)), SLOWEST_RESULT_MS);
  minion.cable.mend();
}

/** Holds jobs on a minion until it refuses more. The cut then makes it ask again for the jobs that it has missed. */
async function flood({ site, jobs, minion }: Victims): Promise<void> {
  // Opening a FIFO blocks until it has a writer.
  const gate = join(site.fleet.dir, `${minion.id}.gate`);
  execFileSync('mkfifo', [gate]);
  const refuses = async (): Promise<boolean> => {
    const events = await jobs.ask(minion.id, { fun: 'test.ping', arg: [], timeout: 5 });
    return events.some((event) => event.type === 'return' && str(event.value).startsWith(NOT_RUN));
  };
  for (let sent = 0; sent < LARGEST_FLOOD && !(await refuses()); sent += 100) {
    for (let n = 0; n < 100; n++) {
      if (!(await jobs.publish({ minion: minion.id, work: `true 2>/dev/null <${gate}`, timeout: 120 })))
        await pause(20);
    }
  }
  // The writer stays open, for a job that has found the FIFO and is about to open it.
  openSync(gate, 'r+');
  rmSync(gate);
  await pause(2000);
  minion.cable.cut();
  minion.cable.mend();
}

const ofMaster = ({ master }: Victims): object => master;
const ofMinion = ({ minion }: Victims): object => minion;
const ofLink = ({ minion }: Victims): object => minion.cable;

export const FAULTS: readonly Fault[] = [
  {
    name: 'master killed',
    weight: 3,
    part: ofMaster,
    run: ({ master, roll }) => restart(master.node, 'SIGKILL', roll(1000)),
  },
  { name: 'master stopped', weight: 1, part: ofMaster, run: ({ master }) => restart(master.node, 'SIGTERM', 0) },
  { name: 'master frozen', weight: 2, part: ofMaster, run: ({ master, roll }) => freeze(master.node, roll) },
  { name: "master's disk full", weight: 2, part: ofMaster, run: ({ master, roll }) => fill(master.disk, roll) },
  {
    name: 'PostgreSQL restarted',
    weight: 2,
    needsCluster: true,
    part: ({ site }) => site,
    run: async ({ site, roll }) => {
      await site.postgres?.stop();
      await pause(roll(2000));
      await site.postgres?.start();
    },
  },
  {
    name: 'minion killed',
    weight: 6,
    part: ofMinion,
    run: ({ minion: { id, node }, roll }) => restart(node, 'SIGKILL', roll(1000), { MINION: id }),
  },
  {
    name: 'minion stopped',
    weight: 3,
    part: ofMinion,
    run: ({ minion: { id, node } }) => restart(node, 'SIGTERM', 0, { MINION: id }),
  },
  {
    name: 'minion and its jobs killed',
    weight: 6,
    part: ofMinion,
    run: async ({ minion: { id, node }, jobs, roll }) => {
      checkAlive(node);
      await node.kill();
      killProcessesOf(node.root);
      await pause(roll(1000));
      await node.start({ MINION: id });
      // A shell that a killed process had just started still writes its line.
      await pause(3000);
      jobs.killedUpTo.set(id, jobs.runs().length);
    },
  },
  { name: 'minion frozen', weight: 5, part: ofMinion, run: ({ minion, roll }) => freeze(minion.node, roll) },
  { name: "minion's disk full", weight: 5, part: ofMinion, run: ({ minion, roll }) => fill(minion.disk, roll) },
  { name: 'flood', weight: 1, part: ofMinion, run: flood },
  { name: 'link cut', weight: 6, part: ofLink, run: (victims) => breakLink(victims, 'cut') },
  { name: 'link silenced', weight: 6, part: ofLink, run: (victims) => breakLink(victims, 'silence') },
  { name: 'link slowed', weight: 4, part: ofLink, run: slowLink },
];
