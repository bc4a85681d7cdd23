// Builds and runs one program of bench/: node scripts/bench.js NAME [ARGUMENTS]
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import './ready.js';

const [name] = process.argv.splice(2, 1);
const program = new URL(`../dist/bench/${name}.mjs`, import.meta.url);
await build({
  entryPoints: [fileURLToPath(new URL(`../bench/${name}.ts`, import.meta.url))],
  outfile: fileURLToPath(program),
  bundle: true,
  format: 'esm',
  platform: 'node',
  packages: 'external',
  // Seldom used libraries are loaded with `require`, which a module lacks.
  banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
  logLevel: 'warning',
});
await import(program);
