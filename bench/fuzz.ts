// Feeds each of our parsers generated and damaged input: npm run fuzz [-- --seed=N --cases=N --input=JSON PARSER...]

import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { PARSERS } from './fuzz/parsers.js';
import { fuzz } from './fuzz/run.js';
import { Subprocess, serve } from './fuzz/subprocess.js';

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    seed: { type: 'string', default: '1' },
    cases: { type: 'string', default: '10000' },
    seconds: { type: 'string', default: '10' },
    input: { type: 'string' },
  },
});

function whole(name: 'seed' | 'cases' | 'seconds'): number {
  return /^\d{1,9}$/.test(flags[name]) ? Number(flags[name]) : refuse(`--${name} takes a whole number.`);
}

function refuse(reason: string): never {
  console.error(reason);
  process.exit(2);
}

/** JSON in ASCII, which a terminal shows and a shell passes on unchanged. */
function quoted(input: string): string {
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(input).replace(/[^ -&(-~]/g, escaped);
}

async function fuzzOne(name: string, subprocess: Subprocess, seed: number, cases: number): Promise<boolean> {
  const { values, errors, slowestMs, failures } = await fuzz(name, PARSERS[name], subprocess, { seed, cases });
  const columns = [values + errors, values, errors, Math.round(slowestMs), failures.length];
  console.log(name.padEnd(18) + columns.map((figure) => String(figure).padStart(12)).join(''));
  for (const { input, fault, number } of failures) {
    const shown = quoted(input);
    const isShort = shown.length <= 400;
    console.log(`\n  ${fault.replaceAll('\n', '\n  ')}`);
    console.log(`  Smallest input: ${isShort ? shown : `${shown.slice(0, 300)}… (${input.length} characters)`}`);
    const repeat = isShort ? `--input='${shown}'` : `--seed=${seed} --cases=${number}`;
    console.log(`  Repeat it with: npm run fuzz -- ${name} ${repeat}\n`);
  }
  return failures.length === 0;
}

async function tryOne(name: string, subprocess: Subprocess, input: string): Promise<boolean> {
  const [{ kind, detail }] = await subprocess.check(name, [input]);
  console.log(`${name}: ${kind} ${detail}`);
  return kind !== 'fault';
}

async function main(): Promise<void> {
  const [seed, cases, seconds] = [whole('seed'), whole('cases'), whole('seconds')];
  const known = Object.keys(PARSERS);
  const unknown = positionals.find((name) => !known.includes(name));
  if (unknown !== undefined) refuse(`There is no parser '${unknown}'. The parsers are: ${known.join(', ')}.`);
  const subprocess = new Subprocess(fileURLToPath(import.meta.url), { seconds, heapMib: 512 });
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.once(signal, () => {
      subprocess.close();
      process.kill(process.pid, signal);
    });
  }
  const { input } = flags;
  if (input === undefined) {
    const heads = ['cases', 'values', 'errors', 'slowest ms', 'faults'];
    console.log(`seed ${seed}`.padEnd(18) + heads.map((head) => head.padStart(12)).join(''));
  }
  try {
    for (const name of positionals.length > 0 ? positionals : known) {
      const run =
        input === undefined ? fuzzOne(name, subprocess, seed, cases) : tryOne(name, subprocess, JSON.parse(input));
      if (!(await run)) process.exitCode = 1;
    }
  } finally {
    subprocess.close();
  }
}

if (process.send) serve(PARSERS);
else await main();
