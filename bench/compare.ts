// Measures Saltpan, and Salt 3008 in the same run where scripts/install-salt has installed it.
// npm run bench [-- everyday thousand capacity --ours-only --chart=FILE]
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { OUR_TOOLS, saltTools, TRANSPORTS } from '../test/support/fleet.js';
import { ratioChart } from './lab/chart.js';
import { capacity, everyday, thousand } from './lab/workloads.js';

const [FEW, MANY] = [800, 8000];

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { 'ours-only': { type: 'boolean' }, chart: { type: 'string' } },
});
const wanted = (part: string) => positionals.length === 0 || positionals.includes(part);
const withSalt = !flags['ours-only'] && existsSync(join(saltTools(), 'salt-master'));
const shown = (figure: number | undefined) => (figure === undefined ? '' : String(Number(figure.toPrecision(3))));
const printRow = (...cells: string[]) => console.log(`| ${cells.join(' | ')} |`);

function printHeading(...cells: string[]) {
  console.log();
  printRow(...cells);
  printRow(...cells.map(() => '---'));
}

const ratios: [string, number][] = [];
for (const [part, workload] of Object.entries({ everyday, thousand })) {
  if (!wanted(part)) continue;
  const ours = await workload(OUR_TOOLS);
  const salt = withSalt ? await workload(saltTools()) : undefined;
  printHeading('Work', 'Salt', 'Saltpan', 'Times better');
  for (const [name, figure] of Object.entries(ours)) {
    if (salt) ratios.push([name, salt[name] / figure]);
    printRow(name, shown(salt?.[name]), shown(figure), salt ? (salt[name] / figure).toFixed(1) : '');
  }
}
if (flags.chart && withSalt) writeFileSync(flags.chart, ratioChart('Times better than Salt 3008', ratios));

for (const transport of wanted('capacity') ? TRANSPORTS : []) {
  const [few, many] = [await capacity(transport, FEW), await capacity(transport, MANY)];
  printHeading(transport, `${FEW} minions`, `${MANY} minions`, `Cost of each at ${MANY}, against ${FEW}`);
  for (const name of Object.keys(few))
    printRow(name, shown(few[name]), shown(many[name]), (many[name] / MANY / (few[name] / FEW)).toFixed(2));
}
