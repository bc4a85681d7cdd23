import { readFileSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { FIND_JOBS, GET_RETURNS } from '../../src/protocol/operator/commands.js';
import { repr, str } from '../../src/value/repr.js';
import { until } from '../../test/support/fleet.js';
import type { Jobs } from './jobs.js';
import type { Site } from './site.js';

const SETTLING_MS = 300_000;
/** A job that wrongly runs late gets this long to show in the ledger. */
const QUIET_MS = 3000;
const NOTHING = 'nothing stored';
/** A master puts a later result in the place of a false verdict, and then only its log shows that there was one. */
export const CORRECTION = /Job \d+ was stored as .* A later result replaces that/g;
export const NOT_RUN = 'The job was not run';

interface Records {
  readonly stored: ReadonlyMap<string, string>;
  /** This is what the masters logged. */
  readonly log: string;
  readonly runs: readonly string[];
  readonly promised: readonly string[];
  readonly killedUpTo: ReadonlyMap<string, number>;
}

export interface Audit {
  readonly runs: number;
  readonly interrupted: number;
  readonly notRun: number;
  /** Each list names the runs that break one guarantee. */
  readonly problems: Readonly<Record<'lost' | 'ran twice' | 'false verdicts' | 'out of order', readonly string[]>>;
}

/** Waits for the fleet to deliver what it holds, and compares the store with the ledger. */
export async function audit(site: Site, jobs: Jobs): Promise<Audit> {
  await site.untilAnswering();
  const look = async (): Promise<Audit> => {
    await pause(QUIET_MS);
    const stored = await storedResults(site, jobs);
    const { promised, killedUpTo } = jobs;
    return compare({ stored, log: readFileSync(site.mastersLog, 'utf8'), runs: jobs.runs(), promised, killedUpTo });
  };
  const settled = async (): Promise<boolean> => !(await look()).problems.lost.some((run) => run.endsWith(NOTHING));
  await until(settled, SETTLING_MS).catch(() => {});
  return look();
}

/** Gives "result" for each run whose whole output is stored, and otherwise the start of what is stored. */
async function storedResults({ masters: [{ operator }] }: Site, jobs: Jobs): Promise<Map<string, string>> {
  const stored = new Map<string, string>();
  for (const load of await operator.ask(FIND_JOBS, { functions: ['cmd.run', 'state.single'] })) {
    const name = /echo (job\d+)/.exec(repr(load))?.[1] ?? '';
    for (const [id, result] of await operator.ask(GET_RETURNS, { jid: str(load.get('jid') ?? '') })) {
      const value = result.get('return') ?? null;
      stored.set(`${name} ${id}`, jobs.isResultOf(name, value) ? 'result' : str(value).slice(0, 300));
    }
  }
  return stored;
}

export function compare({ stored, log, runs, promised, killedUpTo }: Records): Audit {
  const ran = new Set(runs);
  const storedAs = (start: string): string[] => [...stored.keys()].filter((run) => stored.get(run)?.startsWith(start));
  const [interrupted, notRun] = [storedAs('The job was interrupted'), storedAs(NOT_RUN)];
  // A job process outlives its daemon, so a run that had begun is rightly interrupted only by a kill of that process.
  const unharmed = new Set(runs.filter((run, at) => at >= (killedUpTo.get(run.split(' ')[1]) ?? 0)));
  const explained = new Set([...storedAs('result'), ...interrupted.filter((run) => !unharmed.has(run))]);
  const refused = new Set(notRun);
  const owed = new Set([...runs, ...promised, ...[...stored.keys()].filter((run) => !refused.has(run))]);
  const described = (run: string): string => `${run}: ${stored.get(run) ?? NOTHING}`;
  return {
    runs: runs.length,
    interrupted: interrupted.length,
    notRun: notRun.length,
    problems: {
      lost: [...owed].filter((run) => !explained.has(run)).map(described),
      'ran twice': runs.toSorted().filter((run, at, sorted) => run === sorted[at - 1]),
      'false verdicts': [...notRun.filter((run) => ran.has(run)).map(described), ...(log.match(CORRECTION) ?? [])],
      'out of order': outOfOrder(runs, promised),
    },
  };
}

/** Gives the kept jobs that a minion ran after one that was published later. */
function outOfOrder(runs: readonly string[], promised: readonly string[]): string[] {
  const places = new Map(promised.map((run, place) => [run, place]));
  const furthest = new Map<string, number>();
  return runs.filter((run) => {
    const [place, [, minion]] = [places.get(run), run.split(' ')];
    if (place === undefined) return false;
    if (place < (furthest.get(minion) ?? 0)) return true;
    furthest.set(minion, place);
    return false;
  });
}
