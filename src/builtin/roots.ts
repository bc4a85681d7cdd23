import { mkdir, readFile, realpath } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { confine, isWithin } from '../core/confine.js';
import { undefinedIfMissing } from '../core/errors.js';
import { textOrBytes } from '../core/text.js';
import type { Context } from '../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { looksBinary } from '../system/files/content.js';
import { isDirectory, isFile, isLink, namesIn } from '../system/files/inspect.js';
import { replaceFile } from '../system/files/replace-file.js';
import { bytesParam } from '../tree/render/digests.js';
import { str } from '../value/repr.js';
import { Dict, sequenceOf, type Value } from '../value/value.js';

const path = p.str('A path within the environment.');
const saltenv = p.str('The environment.').default('base');

/** The path with its links resolved, as far as it exists. */
async function resolved(full: string): Promise<string> {
  return (await realpath(full).catch(undefinedIfMissing)) ?? join(await resolved(dirname(full)), basename(full));
}

/** Where a caller's path really is, or undefined if it leaves the root, by its text or through a link. */
async function locate(root: string, relative: string): Promise<string | undefined> {
  const full = confine(root, relative);
  // `team/../other` stays in the root, but would pass an ACL's rule for `team/.*`.
  if (full === undefined || relative.split('/').includes('..')) return undefined;
  const [realRoot, real] = [await resolved(root), await resolved(full)];
  return real !== realRoot && isWithin(realRoot, real) ? real : undefined;
}

/** As in Salt, a file is 'f', and a link to a folder is an empty folder. */
function treeOf(folder: string): Dict {
  const describe = (full: string): Value => (!isDirectory(full) ? 'f' : isLink(full) ? new Dict() : treeOf(full));
  return new Dict(namesIn(folder).map((name) => [name, describe(join(folder, name))]));
}

/** The wheel functions for the folders of one option. */
export function rootsWheel(option: 'file_roots' | 'pillar_roots'): FunctionTable {
  const rootsOf = (env: Value, { opts }: Context): string[] => (sequenceOf(opts.get(option).get(env)) ?? []).map(str);
  const listEnv = (env: Value, ctx: Context): Dict => new Dict(rootsOf(env, ctx).map((root) => [root, treeOf(root)]));

  /** Each root's copy of the file, by its path, as `show` describes it. */
  async function copies(
    a: { path: string; saltenv: string },
    ctx: Context,
    show: (real: string, isText: boolean) => Promise<Value | undefined>,
  ): Promise<Dict[]> {
    const found: Dict[] = [];
    for (const root of rootsOf(a.saltenv, ctx)) {
      const real = isFile(confine(root, a.path) ?? '') ? await locate(root, a.path) : undefined;
      const shown = real && (await show(real, !looksBinary({ path: real })));
      if (shown !== undefined) found.push(new Dict([[join(root, a.path), shown]]));
    }
    return found;
  }

  return {
    list_env: defineFunction({
      summary: `Give the tree of files under each of an environment's \`${option}\`.`,
      params: { saltenv },
      run: (a, ctx) => listEnv(a.saltenv, ctx),
    }),
    list_roots: defineFunction({
      summary: `Give the trees of every environment of \`${option}\`.`,
      params: {},
      run: (_, ctx) => new Dict(Array.from(ctx.opts.get(option).keys(), (env) => [env, [listEnv(env, ctx)]])),
    }),
    find: defineFunction({
      summary: 'List the copies of a file in the roots, each as `txt` or `bin`.',
      params: { path, saltenv },
      run: (a, ctx) => copies(a, ctx, async (_, isText) => (isText ? 'txt' : 'bin')),
    }),
    read: defineFunction({
      summary: 'Give the text of each copy of a file. Binary ones are left out.',
      params: { path, saltenv },
      run: (a, ctx) => copies(a, ctx, async (real, isText) => (isText ? textOrBytes(await readFile(real)) : undefined)),
    }),
    write: defineFunction({
      summary: 'Write a file in one step, and make the folders above it.',
      params: {
        data: bytesParam('The content.'),
        path,
        saltenv,
        index: p.int("Which of the environment's roots, counted from 0.").default(0),
      },
      run: async (a, ctx) => {
        const refused = (why: string): Outcome => new Outcome(why, 1);
        if (!ctx.opts.get(option).has(a.saltenv)) return refused(`Named environment ${a.saltenv} is not present`);
        const root = rootsOf(a.saltenv, ctx).at(a.index);
        if (!root) return refused(`Specified index ${a.index} in environment ${a.saltenv} is not present`);
        if (isAbsolute(a.path))
          return refused(`The path passed in ${a.path} is not relative to the environment ${a.saltenv}`);
        const real = await locate(root, a.path);
        if (!real) return refused(option === 'file_roots' ? `Invalid path: ${a.path}` : 'Invalid path');
        await mkdir(dirname(real), { recursive: true });
        await replaceFile(real, a.data);
        return `Wrote data to file ${join(root, a.path)}`;
      },
    }),
  };
}
