// The archive of a folder that a build sends to the engine.
import { readdir, readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { Pack } from 'tar/pack';
import { undefinedIfMissing } from '../../core/errors.js';
import { compileGlob } from '../../value/glob.js';

interface Rule {
  /** A rule that starts with `!` brings back what an earlier one left out. */
  readonly keeps: boolean;
  /** One test for each part of the path. Null is `**`, which stands for any number of parts. */
  readonly parts: readonly (((name: string) => boolean) | null)[];
}

function parseRules(text: string): Rule[] {
  const lines = text.split('\n').map((line) => line.trim());
  return lines
    .filter((line) => line !== '' && !line.startsWith('#'))
    .map((line) => {
      const words = posix.normalize(line.replace(/^!\s*/, '')).split('/').filter(Boolean);
      // Go also reads `**.log` as `**/*.log`, and `[^a]` as `[!a]`.
      const parts = words.flatMap((word) => (/^\*\*./.test(word) ? ['**', word.slice(1)] : [word]));
      const compile = (part: string): Rule['parts'][0] =>
        part === '**' ? null : compileGlob(part.replaceAll('[^', '[!'));
      return { keeps: line.startsWith('!'), parts: parts.map(compile) };
    })
    .filter(({ parts }) => parts.length > 0);
}

/** Whether the pattern names this path or a folder above it. */
function covers([part, ...rest]: Rule['parts'], path: readonly string[]): boolean {
  if (part === undefined) return true;
  if (part === null) return path.some((_, at) => covers(rest, path.slice(at)));
  return path[0] !== undefined && part(path[0]) && covers(rest, path.slice(1));
}

/** The paths below the folder that its `.dockerignore` does not leave out. Links are not followed. */
export async function contextPaths(folder: string, dockerfile: string): Promise<string[]> {
  const ignored = (await readFile(join(folder, '.dockerignore'), 'utf8').catch(undefinedIfMissing)) ?? '';
  // The engine needs these two, and itself keeps them out of the image if they are ignored.
  const rules = parseRules(`${ignored}\n!${dockerfile}\n!.dockerignore`);
  const paths: string[] = [];
  const walk = async (above: readonly string[]): Promise<void> => {
    for (const entry of await readdir(join(folder, ...above), { withFileTypes: true })) {
      const path = [...above, entry.name];
      const kept = rules.findLast(({ parts }) => covers(parts, path))?.keeps ?? true;
      if (kept && (entry.isFile() || entry.isDirectory() || entry.isSymbolicLink())) paths.push(path.join('/'));
      const mayKeep = ({ keeps, parts }: Rule): boolean =>
        keeps && parts.length > 1 && (parts[0] === null || covers(parts.slice(0, 1), path));
      if (entry.isDirectory() && (kept || rules.some(mayKeep))) await walk(path);
    }
  };
  await walk([]);
  return paths.sort();
}

/** The folder is read only once the request asks for its body, so that a failure has a listener. */
export function buildContext(folder: string, dockerfile: string): Readable {
  async function* archive(): AsyncGenerator<Buffer> {
    const paths = await contextPaths(folder, dockerfile);
    const [pack, output] = [new Pack({ cwd: folder, noDirRecurse: true, strict: true, jobs: 1 }), new PassThrough()];
    pack.on('error', (error) => output.destroy(error as Error)).pipe(output);
    for (const path of paths) pack.add(path);
    pack.end();
    yield* output;
  }
  return Readable.from(archive());
}
