// Builds every `src/**/<name>.main.ts` into a bundle, and `dist/lib/<name>.js`, which launches it.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { buildExports } from './build-exports.js';
import { writeNotices } from './build-notices.js';
import { quickenStart } from './build-start-up.js';

const root = fileURLToPath(new URL('..', import.meta.url));
const outdir = join(root, 'dist/lib');
const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
const programs = readdirSync(join(root, 'src'), { recursive: true })
  .filter((path) => path.endsWith('.main.ts'))
  .map((path) => ({ source: join('src', path), name: basename(path, '.main.ts') }));

// Every command starts yargs, so these edits keep it from doing at start-up what parsing does not need.
const YARGS_EDITS = [
  // Only help needs these two, and loading them takes longer than all the rest of yargs.
  ["import cliui from 'cliui'", "const cliui = (...args) => require('cliui').default(...args)"],
  ["import stringWidth from 'string-width'", "const stringWidth = (text) => require('string-width').default(text)"],
  ["import { createRequire } from 'node:module';", ''],
  ['const require = createRequire(import.meta.url);', ''],
  // yargs fails one assertion on purpose at each start, and Node's own are slow to load and to describe.
  [
    "import { notStrictEqual, strictEqual } from 'assert'",
    `const strictEqual = (a, b) => { if (!Object.is(a, b)) throw new Error('An assertion of yargs failed.') };
     const notStrictEqual = (a, b) => strictEqual(Object.is(a, b), false)`,
  ],
  // yargs would read a package.json at or above the working folder, which may be another user's or may be gone.
  ["import escalade from 'escalade/sync'", 'const escalade = () => undefined'],
  ['mainFilename || process.cwd()', "'/'"],
];

// If undici cannot start its parser, the request must fail, but the rejection must not end the process as well.
const UNDICI_EDITS = [['llhttpPromise.catch()', 'llhttpPromise.catch(() => {})']];

// In Node 20 an object that starts with a spread gets a hidden class of its own, which makes this parser three times slower.
const YAML_EDITS = [
  [
    'const state = {\n\t\t...DEFAULT_PARSER_OPTIONS,',
    'const state = { filename: DEFAULT_PARSER_OPTIONS.filename, maxDepth: DEFAULT_PARSER_OPTIONS.maxDepth,',
  ],
];

/** A plugin that edits the library file that `filter` matches, and fails if an upgrade has changed what it edits. */
function editing(filter, edits) {
  const edit = ({ path }) => {
    let contents = readFileSync(path, 'utf8');
    for (const [before, after] of edits) {
      if (!contents.includes(before)) throw new Error(`${path} no longer has: ${before}`);
      contents = contents.replace(before, after);
    }
    return { contents };
  };
  return { name: 'edit a library', setup: ({ onLoad }) => onLoad({ filter }, edit) };
}

// The bundles are CommonJS, because Node 20 can reuse compiled code only for scripts.
const common = {
  absWorkingDir: root,
  outdir,
  bundle: true,
  format: 'cjs',
  platform: 'node',
  // Its ES modules, unlike its default CommonJS ones, let esbuild leave out what is not used.
  alias: { '@msgpack/msgpack': '@msgpack/msgpack/dist.esm/index.mjs' },
  target: 'node20.19',
  logLevel: 'warning',
  metafile: true,
};

// Few runs need these large libraries, so each is a file of its own, which is read only when it is first used.
const SEPARATE = [
  'chrono-node/en',
  'cliui',
  'iconv-lite',
  'ldapts',
  'node-forge',
  'nodemailer',
  'pg',
  'string-width',
  'sucrase',
  'undici',
];
const leaveSeparate = {
  name: 'separate libraries',
  setup: ({ onResolve }) =>
    onResolve({ filter: new RegExp(`^(${SEPARATE.join('|')})$`) }, ({ path }) => ({
      path: `./${path}.js`,
      external: true,
    })),
};

/** An older Node would run much of a program and fail later, so this comes first, in syntax that any Node can read. */
function nodeCheck(program) {
  const [major, minor] = manifest.engines.node.match(/\d+/g);
  const needs = `${program} needs Node ${major}.${minor} or later, but `;
  return `var node = process.versions.node.split('.');
if ((node[0] - ${major} || node[1] - ${minor}) < 0) {
  console.error('${needs}' + process.execPath + ' is ' + process.version + ". Saltpan's .deb, .rpm and tarball bring their own.");
  process.exit(1);
}
`;
}

rmSync(join(root, 'dist'), { recursive: true, force: true });
const built = await Promise.all([
  buildExports(root, manifest),
  build({ ...common, entryPoints: ['src/core/launcher.ts'] }),
  build({
    ...common,
    entryPoints: SEPARATE.map((name) => ({ in: name, out: name })),
    plugins: [editing(/undici\/lib\/dispatcher\/client-h1/, UNDICI_EDITS)],
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 200,
    legalComments: 'external',
  }),
  build({
    ...common,
    entryPoints: programs.map(({ source, name }) => ({ in: source, out: `${name}.bundle` })),
    // What is installed at run time holds a native binary or finds its own files; the rest is inlined.
    external: Object.keys(manifest.dependencies),
    plugins: [
      leaveSeparate,
      editing(/yargs\/lib\/platform-shims\/esm/, YARGS_EDITS),
      editing(/js-yaml\/dist\//, YAML_EDITS),
    ],
    supported: { 'dynamic-import': false },
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 200,
    legalComments: 'external',
    define: { 'import.meta.url': '__bundleUrl' },
    banner: {
      js: '(function (require, __filename) { "use strict"; const __bundleUrl = require("node:url").pathToFileURL(__filename).href;',
    },
    footer: { js: '})' },
  }),
]);
writeNotices(root, built);
writeFileSync(join(outdir, 'package.json'), '{ "type": "commonjs" }\n');
for (const { name } of programs) {
  const bundle = join(outdir, `${name}.bundle.js`);
  const code = quickenStart(readFileSync(bundle, 'utf8'));
  // esbuild escapes strings and names, but not regular expressions or raw templates.
  const [unescaped] = /\P{ASCII}.{0,40}/u.exec(code) ?? [];
  if (unescaped)
    throw new Error(`The launcher reads only ASCII. In the source of ${name}, use \\u escapes for: ${unescaped}`);
  // The launcher ties saved code to this digest.
  writeFileSync(bundle, `${code}// ${createHash('sha256').update(code).digest('hex')}`);
  const tuning = ['salt-minion', 'job-process'].includes(name)
    ? "require('./launcher.js').optimiseLater(require);\n"
    : '';
  writeFileSync(
    join(outdir, `${name}.js`),
    `${nodeCheck(name)}${tuning}require('./launcher.js').launch(__dirname + '/${name}.bundle.js', require);\n`,
  );
}
