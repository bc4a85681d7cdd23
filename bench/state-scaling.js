// Checks that rendering and applying 10,000 states takes at most 15 times as long as 1,000.
// usage: npm run build && node bench/state-scaling.js
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const SALT_CALL = fileURLToPath(new URL('../bin/salt-call', import.meta.url));
const [SMALL, LARGE] = [1000, 10_000];
const HIGHEST_RATIO = 15;
const REPEATS = 3;

const each = (body) => `{% for n in range(pillar.size) %}\ns{{ n }}:\n${body}\n{% endfor %}\n`;

const SHAPES = {
  independent: each('  test.succeed_with_changes:\n    - name: state {{ n }}'),
  // Each needs the one written after it, so the whole order has to be reversed.
  chained: `${each('  test.succeed_with_changes:\n    - watch:\n      - test: s{{ n + 1 }}')}s{{ pillar.size }}: test.nop\n`,
  'all required by one': `${each('  test.nop:\n    - require_in:\n      - test: last')}last: test.nop\n`,
  names: 'all:\n  test.nop:\n    - names:\n{% for n in range(pillar.size) %}\n      - n{{ n }}\n{% endfor %}\n',
};

/** The best wall time of a whole `salt-call`, in milliseconds. */
function measure(root, size) {
  const args = ['-c', root, '--local', '--out=json', 'state.apply', 'site', `pillar={size: ${size}}`];
  const times = Array.from({ length: REPEATS }, () => {
    const start = performance.now();
    const output = execFileSync(SALT_CALL, args, { maxBuffer: 2 ** 28 });
    const elapsed = performance.now() - start;
    const ran = Object.keys(JSON.parse(output).local).length;
    if (ran < size) throw new Error(`Only ${ran} of ${size} states ran.`);
    return elapsed;
  });
  return Math.min(...times);
}

const root = mkdtempSync(join(tmpdir(), 'saltpan-bench-'));
try {
  const states = join(root, 'states');
  mkdirSync(states);
  const config = { id: 'bench', root_dir: root, file_roots: { base: [states] }, pillar_roots: { base: [] } };
  writeFileSync(join(root, 'minion'), JSON.stringify(config));
  const rows = {};
  for (const [shape, sls] of Object.entries(SHAPES)) {
    writeFileSync(join(states, 'site.sls'), sls);
    const [startUp, small, large] = [1, SMALL, LARGE].map((size) => measure(root, size));
    // Start-up would flatter the ratio, so it is taken off both sides.
    const ratio = (large - startUp) / (small - startUp);
    const [one, thousand, tenThousand] = [startUp, small, large].map(Math.round);
    rows[shape] = {
      '1 (ms)': one,
      '1,000 (ms)': thousand,
      '10,000 (ms)': tenThousand,
      ratio: Number(ratio.toFixed(1)),
    };
    if (ratio > HIGHEST_RATIO) process.exitCode = 1;
  }
  console.table(rows);
} finally {
  rmSync(root, { recursive: true, force: true });
}
