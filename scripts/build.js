// Bundles every `src/**/<name>.main.ts` into `dist/lib/<name>.js`.
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));
const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
const entryPoints = readdirSync(join(root, 'src'), { recursive: true })
  .filter((path) => path.endsWith('.main.ts'))
  .map((path) => ({ in: join('src', path), out: basename(path, '.main.ts') }));

rmSync(join(root, 'dist'), { recursive: true, force: true });
await build({
  absWorkingDir: root,
  entryPoints,
  outdir: 'dist/lib',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  // What is installed at run time holds a native binary or finds its own files; the rest is inlined.
  external: Object.keys(manifest.dependencies),
  banner: {
    js: "import { createRequire as __createRequire } from 'node:module';const require = __createRequire(import.meta.url);",
  },
  logLevel: 'warning',
});
