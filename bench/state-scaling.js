// Checks that eight times the input costs at most sixteen times the CPU, for the things that real trees make large.
// usage: npm run build && node bench/state-scaling.js [WORD...]
import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir, userInfo } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const SALT_CALL = fileURLToPath(new URL('../bin/salt-call', import.meta.url));
const GROWTH = 8;
const HIGHEST_RATIO = 16;
/** A smaller cost than this is lost in the noise of starting up. */
const LEAST_MS = 50;

const numbers = (size) => Array.from({ length: size }, (_, n) => n);
const lines = (size, line) => `${numbers(size).map(line).join('\n')}\n`;
const list = (size, item) => numbers(size).map(item).join(', ');
const files = (size, entry) => Object.fromEntries(numbers(size).map(entry));
const site = (text, others = {}) => ({ 'states/site.sls': text, ...others });

/** Many states in one SLS, and as many that refer to them. */
const referring =
  (reference, fun = 'nop') =>
  (size) =>
    site(`include: [first]\n${lines(size, (n) => `then${n}: {test.${fun}: [${reference(n)}]}`)}`, {
      'states/first.sls': lines(size, (n) => `first-${n}-a: test.nop`),
    });

/** A filter on two lists that overlap by half. */
const filtering =
  (expression, item = (n) => `"item${n}"`) =>
  (size) =>
    site(`{% import_json 'lists.json' as l %}s: {test.nop: [name: n{{ (${expression}) | length }}]}`, {
      'states/lists.json': `{"a": [${list(size, item)}], "b": [${list(size, (n) => item(n + (size >> 1)))}]}`,
    });

const editing = (line, state) => (size) => site(`@ROOT@/file: {${state(size)}}`, { file: lines(size, line) });
const setting = (n) => `key${n}=old`;

/** Each shape has its smaller size, and gives the files for a size. */
const SHAPES = {
  independent: [1000, (size) => site(lines(size, (n) => `s${n}: test.succeed_with_changes`))],
  // Each needs the one written after it, so the whole order has to be reversed.
  chained: [
    1000,
    (size) =>
      site(`${lines(size, (n) => `s${n}: {test.succeed_with_changes: [watch: [s${n + 1}]]}`)}s${size}: test.nop`),
  ],
  'all required by one': [
    1000,
    (size) => site(`${lines(size, (n) => `s${n}: {test.nop: [require_in: [test: last]]}`)}last: test.nop`),
  ],
  names: [1000, (size) => site(`all: {test.nop: [names: [${list(size, (n) => `n${n}`)}]]}`)],
  'names with requisites': [
    1000,
    (size) =>
      site(
        `${lines(size, (n) => `s${n}: test.nop`)}all: {test.nop: [names: [${list(size, (n) => `n${n}`)}], require: [${list(size, (n) => `s${n}`)}]]}`,
      ),
  ],
  'require an SLS': [1000, referring(() => 'require: [sls: first]')],
  'watch an SLS': [1000, referring(() => 'watch: [sls: first]')],
  'listen to an SLS': [1000, referring(() => 'listen: [sls: first]')],
  'require_in an SLS': [1000, referring(() => 'require_in: [sls: first]')],
  'require one glob': [1000, referring(() => 'require: [test: first*]')],
  'require many globs': [1000, referring((n) => `require: [test: "*-${n}-*"]`)],
  extend: [
    1000,
    (size) =>
      site(`${lines(size, (n) => `s${n}: test.nop`)}extend:\n${lines(size, (n) => `  s${n}: {test: [order: 1]}`)}`),
  ],
  includes: [
    500,
    (size) =>
      site(
        `include: [${list(size, (n) => `part${n}`)}]`,
        files(size, (n) => [`states/part${n}.sls`, `s${n}: test.nop`]),
      ),
  ],
  'includes by glob': [
    250,
    (size) =>
      site(
        `include: [${list(size, (n) => `part${n}.*`)}]`,
        files(size, (n) => [`states/part${n}/a.sls`, `s${n}: test.nop`]),
      ),
  ],
  unique: [5000, filtering('(l.a + l.b) | unique', (n) => `{"n": ${n}}`)],
  intersect: [10_000, filtering('l.a | intersect(l.b)')],
  symmetric_difference: [5000, filtering('l.a | symmetric_difference(l.b)', (n) => `[${n}]`)],
  'ini options': [
    4000,
    editing(
      (n) => (n ? setting(n) : '[s]'),
      (size) => `ini.options_present: [strict: True, sections: {s: {${list(size, (n) => `key${2 * n}: new`)}}}]`,
    ),
  ],
  'ini sections': [
    2000,
    editing(
      (n) => `[s${n}]\na = 1`,
      (size) => `ini.options_present: [strict: True, sections: {${list(size, (n) => `s${2 * n}: {a: 2}`)}}]`,
    ),
  ],
  keyvalue: [
    4000,
    editing(setting, (size) => `file.keyvalue: [prune: True, key_values: {${list(size, (n) => `key${2 * n}: new`)}}]`),
  ],
  append: [4000, editing(setting, (size) => `file.append: [text: [${list(size, (n) => setting(2 * n))}]]`)],
  'append exactly': [
    4000,
    editing(setting, (size) => `file.append: [ignore_whitespace: False, text: [${list(size, (n) => setting(2 * n))}]]`),
  ],
  line: [10_000, editing(setting, () => 'file.line: [mode: replace, match: 0=old, content: "a\\nb"]')],
  replace: [10_000, editing(setting, () => 'file.replace: [pattern: 0=old, repl: new]')],
  accumulated: [
    1000,
    (size) =>
      site(
        `${lines(size, (n) => `s${n}: {file.accumulated: [name: a, filename: @ROOT@/file, text: t${n}, require_in: [file: @ROOT@/file]]}`)}@ROOT@/file: {file.blockreplace: [append_if_not_found: True]}`,
        { file: '' },
      ),
  ],
  'recurse and clean': [
    250,
    (size) =>
      site('@ROOT@/out: {file.recurse: [source: salt://tree, clean: True]}', {
        ...files(size, (n) => [`states/tree/d${n}/f`, 'x']),
        ...files(size, (n) => [`out/d${n}/old`, 'x']),
      }),
  ],
  'directory and clean': [
    250,
    (size) =>
      site(
        `${lines(size, (n) => `@ROOT@/out/f${n}: {file.exists: [require_in: [file: @ROOT@/out]]}`)}@ROOT@/out: {file.directory: [clean: True]}`,
        files(2 * size, (n) => [`out/f${n}`, 'x']),
      ),
  ],
  'hosts in one state': [
    1000,
    (size) =>
      site(`h: {host.only: [name: 10.0.0.1, hostnames: [${list(size, (n) => `h${n}`)}]]}`, {
        hosts: lines(size, (n) => `0.0.0.0 ads${n}`),
      }),
  ],
  'hosts in many states': [
    100,
    (size) =>
      site(
        lines(size, (n) => `h${n}: {host.present: [ip: 10.0.${n >> 8}.${n & 255}]}`),
        { hosts: '' },
      ),
  ],
  ssh_auth: [
    1000,
    (size) =>
      site('k: {ssh_auth.present: [user: @USER@, source: salt://keys, config: @ROOT@/keys]}', {
        'states/keys': lines(size, (n) => `ssh-rsa ${btoa(`new${n}`)} user${n}`),
        keys: lines(size, (n) => `ssh-rsa ${btoa(`old${n}`)} user${n}`),
      }),
  ],
  'pillar files': [
    250,
    (size) =>
      site('s: test.nop', {
        'pillar/top.sls': `base: {'*': [${list(size, (n) => `p${n}`)}]}`,
        ...files(size, (n) => [`pillar/p${n}.sls`, `users: {u${n}: {uid: ${n}, groups: [a, b]}}\nall: [${n}]`]),
      }),
  ],
  'pillar includes': [
    250,
    (size) =>
      site('s: test.nop', {
        'pillar/top.sls': "base: {'*': [all]}",
        'pillar/all.sls': `include: [${list(size, (n) => `p${n}`)}]`,
        ...files(size, (n) => [`pillar/p${n}.sls`, `users: {u${n}: {uid: ${n}, groups: [a, b]}}`]),
      }),
  ],
  'pillar lists': [
    5000,
    (size) =>
      site('s: test.nop', {
        'pillar/top.sls': "base: {'*': [a, b]}",
        'pillar/a.sls': `all: [${list(size, (n) => `a${n}`)}]`,
        'pillar/b.sls': `all: [${list(size, (n) => `b${n}`)}]`,
      }),
  ],
};

/** The CPU time of a whole `salt-call`, with its highstate output, in milliseconds. */
function measure(tree) {
  const root = mkdtempSync(join(tmpdir(), 'saltpan-bench-'));
  const roots = { file_roots: { base: [`${root}/states`] }, pillar_roots: { base: [`${root}/pillar`] } };
  const config = { id: 'bench', root_dir: root, ...roots, pillar_merge_lists: true, 'hosts.file': `${root}/hosts` };
  try {
    for (const [name, text] of Object.entries({ minion: JSON.stringify(config), ...tree })) {
      mkdirSync(dirname(join(root, name)), { recursive: true });
      writeFileSync(join(root, name), text.replaceAll('@ROOT@', root).replaceAll('@USER@', userInfo().username));
    }
    const script = 'TIMEFORMAT="%3U %3S"; time "$0" -c "$1" --local state.apply site';
    const run = spawnSync('bash', ['-c', script, SALT_CALL, root], { encoding: 'utf8', maxBuffer: 2 ** 28 });
    if (run.status !== 0) throw new Error(`The run failed: ${run.stdout.slice(0, 1000)}${run.stderr}`);
    const [user, system] = run.stderr.trim().split('\n').at(-1).split(' ');
    return Math.round(1000 * (Number(user) + Number(system)));
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}

const words = process.argv.slice(2);
for (const [shape, [size, build]] of Object.entries(SHAPES)) {
  if (words.length > 0 && !words.some((word) => shape.includes(word))) continue;
  const [startUp, small, large] = [2, size, GROWTH * size].map((count) => measure(build(count)));
  // Start-up would flatter the ratio, so it is taken off both sides.
  const ratio = (large - startUp) / Math.max(small - startUp, LEAST_MS);
  console.log(`${shape.padEnd(24)}${size}: ${small} ms, ${GROWTH * size}: ${large} ms, ratio ${ratio.toFixed(1)}`);
  if (ratio > HIGHEST_RATIO) process.exitCode = 1;
}
