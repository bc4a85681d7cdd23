import { Inputs } from './inputs.js';
import type { Outcome, Parser } from './parser.js';
import { type Subprocess, wasStopped } from './subprocess.js';

const BATCH_SIZE = 128;
const MOST_FAILURES = 8;
/** Shrinking stops after this many tries. One that hangs or fills the heap counts for many. */
const MOST_TRIES = 1500;
const STOPPED_TRIES = 400;

interface Failure {
  readonly input: string;
  readonly fault: string;
  /** The `--cases` that reaches it. */
  readonly number: number;
}

interface Report {
  values: number;
  errors: number;
  slowestMs: number;
  /** There is one for each kind of fault. */
  readonly failures: Failure[];
}

/** Tries one parser until the cases are done, it has failed in several ways, or it had to be stopped. */
export async function fuzz(
  name: string,
  parser: Parser,
  subprocess: Subprocess,
  { seed, cases }: { readonly seed: number; readonly cases: number },
): Promise<Report> {
  const report: Report = { values: 0, errors: 0, slowestMs: 0, failures: [] };
  const [source, share, seen] = [new Inputs(parser, seed), parser.share ?? 1, new Set<string>()];
  const total = Math.ceil(cases * share);
  for (let done = 0; done < total && seen.size < MOST_FAILURES; done += BATCH_SIZE) {
    const inputs = Array.from({ length: Math.min(BATCH_SIZE, total - done) }, () => source.next());
    for (const [at, outcome] of (await subprocess.check(name, inputs)).entries()) {
      report.slowestMs = Math.max(report.slowestMs, outcome.ms);
      if (outcome.kind !== 'fault') report[`${outcome.kind}s`]++;
      else if (!seen.has(kindOf(outcome))) {
        seen.add(kindOf(outcome));
        const smallest = await shrink(inputs[at], outcome, async (input) => (await subprocess.check(name, [input]))[0]);
        report.failures.push({ ...smallest, number: Math.ceil((done + at + 1) / share) });
        if (wasStopped(outcome)) return report;
      }
    }
  }
  return report;
}

function kindOf({ kind, detail }: Outcome): string {
  // A stack overflows in any of the functions that recur.
  return kind + (detail.includes('call stack') ? 'stack' : detail.split('\n', 1)[0]);
}

/** Cuts ever smaller pieces out of the input while it fails in the same way. */
async function shrink(
  failing: string,
  outcome: Outcome,
  attempt: (input: string) => Promise<Outcome>,
): Promise<Omit<Failure, 'number'>> {
  let [input, fault, tries] = [failing, outcome.detail, 0];
  for (let size = input.length >> 1; size > 0; size = size > 12 ? size >> 1 : size - 1) {
    for (let at = 0; at < input.length && tries < MOST_TRIES; ) {
      const shorter = input.slice(0, at) + input.slice(at + size);
      const result = await attempt(shorter);
      tries += wasStopped(result) ? STOPPED_TRIES : 1 + result.ms / 10;
      if (kindOf(result) === kindOf(outcome)) [input, fault] = [shorter, result.detail];
      else at += size > 12 ? size : 1;
    }
  }
  return { input, fault };
}
