// Measures Saltpan, and Salt 3008 in the same run where scripts/install-salt has installed it.
// npm run bench [-- everyday server thousand highstates capacity cluster --ours-only --runs=N --chart=FILE]
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { OUR_TOOLS, saltTools, TRANSPORTS } from '../test/support/fleet.js';
import { ratioChart } from './lab/chart.js';
import { serveCrowd } from './lab/crowd.js';
import { capacity, cluster, highstates, thousand } from './lab/large-fleets.js';
import type { Figures } from './lab/measure.js';
import { everyday, server } from './lab/operator-commands.js';
import { median } from './lab/usage.js';

/** Salt's master takes minutes over this many highstates. */
const HIGHSTATES = { salt: 50, ours: 2000 };

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    'ours-only': { type: 'boolean' },
    runs: { type: 'string', default: '1' },
    chart: { type: 'string' },
    crowd: { type: 'boolean' },
  },
});
if (flags.crowd) await serveCrowd();

const wanted = (part: string) => positionals.length === 0 || positionals.includes(part);
const withSalt = !flags['ours-only'] && existsSync(join(saltTools(), 'salt-master'));
const shown = (figure: number | undefined) => (figure === undefined ? '' : String(Number(figure.toPrecision(3))));
const printRow = (...cells: string[]) => console.log(`| ${cells.join(' | ')} |`);

function printHeading(...cells: string[]) {
  console.log();
  printRow(...cells);
  printRow(...cells.map(() => '---'));
}

/** Gives each figure's median over `--runs` runs of the workload. */
async function measured(workload: () => Promise<Figures>): Promise<Figures> {
  const runs: Figures[] = [];
  while (runs.length < Number(flags.runs)) runs.push(await workload());
  return Object.fromEntries(Object.keys(runs[0]).map((name) => [name, median(runs.map((run) => run[name]))]));
}

async function printScaling(title: string, [small, large]: number[], workload: (size: number) => Promise<Figures>) {
  const [few, many] = [await measured(() => workload(small)), await measured(() => workload(large))];
  printHeading(title, `${small} minions`, `${large} minions`, `Cost of each at ${large}, against ${small}`);
  for (const name of Object.keys(few))
    printRow(name, shown(few[name]), shown(many[name]), (many[name] / large / (few[name] / small)).toFixed(2));
}

const ratios: [string, number][] = [];
for (const [part, workload] of Object.entries({ everyday, server, thousand })) {
  if (!wanted(part)) continue;
  const ours = await measured(() => workload(OUR_TOOLS));
  const salt = withSalt ? await measured(() => workload(saltTools())) : undefined;
  printHeading('Work', 'Salt', 'Saltpan', 'Times better');
  for (const [name, figure] of Object.entries(ours)) {
    if (salt) ratios.push([name, salt[name] / figure]);
    printRow(name, shown(salt?.[name]), shown(figure), salt ? (salt[name] / figure).toFixed(1) : '');
  }
}
if (flags.chart && withSalt) writeFileSync(flags.chart, ratioChart('Times better than Salt 3008', ratios));

if (wanted('highstates')) {
  const columns = [
    withSalt ? await measured(() => highstates(saltTools(), HIGHSTATES.salt)) : {},
    await measured(() => highstates(OUR_TOOLS, HIGHSTATES.salt)),
    await measured(() => highstates(OUR_TOOLS, HIGHSTATES.ours)),
  ];
  printHeading(
    'Highstates at once',
    `Salt, ${HIGHSTATES.salt}`,
    `Saltpan, ${HIGHSTATES.salt}`,
    `Saltpan, ${HIGHSTATES.ours}`,
  );
  for (const name of Object.keys(columns[1])) printRow(name, ...columns.map((figures) => shown(figures[name])));
}

for (const transport of wanted('capacity') ? TRANSPORTS : []) {
  await printScaling(transport, [800, 8000], (size) => capacity(transport, size));
}

// This one needs PostgreSQL, so it runs only when it is named.
if (positionals.includes('cluster')) await printScaling('Four masters', [3000, 30_000], cluster);
