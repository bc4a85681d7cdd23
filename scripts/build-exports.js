// Builds what package.json `exports` names. To add an export, add its entry there: `types` is the path of its source
// below dist/types, and `default` is a file directly in dist/exports.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';

export async function buildExports(root, manifest) {
  const entries = Object.values(manifest.exports).map(({ types, default: bundle }) => ({
    in: types.replace('./dist/types/', 'src/').replace(/\.d\.ts$/, '.ts'),
    out: bundle.replace(/\.js$/, ''),
  }));
  const declarations = ['--ignoreConfig', '--noCheck', '--declaration', '--emitDeclarationOnly'];
  const settings = ['--strict', '--module', 'nodenext', '--target', 'es2023', '--types', 'node'];
  const places = ['--rootDir', 'src', '--outDir', 'dist/types', ...entries.map((entry) => entry.in)];
  const tsc = join(root, 'node_modules/typescript/bin/tsc');
  const [, bundled] = await Promise.all([
    promisify(execFile)(process.execPath, [tsc, ...declarations, ...settings, ...places], { cwd: root }),
    build({
      absWorkingDir: root,
      entryPoints: entries,
      outdir: '.',
      bundle: true,
      format: 'esm',
      platform: 'node',
      target: 'node20.19',
      logLevel: 'warning',
      metafile: true,
      external: Object.keys(manifest.dependencies),
      // Inlined CommonJS libraries need `require`.
      banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
    }),
  ]);
  return bundled;
}
