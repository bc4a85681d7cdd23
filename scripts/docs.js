// Writes the parts of the manual that come from declarations in the source, and the daemon's index of them.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const generator = inProject('dist/docs/pages.mjs');

await build({
  entryPoints: [inProject('scripts/docs/pages.ts')],
  outfile: generator,
  bundle: true,
  format: 'esm',
  platform: 'node',
  packages: 'external',
  logLevel: 'warning',
});
const { placementIndex, referencePages, withOptionTables } = await import(generator);
rmSync(dirname(generator), { recursive: true });

mkdirSync(inProject('docs/reference'), { recursive: true });
for (const [name, text] of await referencePages()) writeFileSync(inProject(`docs/reference/${name}.md`), text);
const configuration = inProject('docs/configuration.md');
writeFileSync(configuration, withOptionTables(readFileSync(configuration, 'utf8')));
writeFileSync(inProject('src/runtime/placement-index.ts'), await placementIndex());
