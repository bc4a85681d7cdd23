import type { FileClient } from '../../plugin/files.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { compareText } from '../../value/compare.js';
import { Dict, type Value } from '../../value/value.js';

const backend = p.oneOf('Only this backend.', ['roots']).optional();

function listing(summary: string, list: (files: FileClient, saltenv: string) => Promise<Value>): FunctionSpec {
  return defineFunction({
    summary,
    params: { saltenv: p.str('The environment.').default('base'), backend },
    run: (a, ctx) => list(ctx.files, a.saltenv),
  });
}

export const functions: FunctionTable = {
  envs: defineFunction({
    summary: 'List the environments of the state tree.',
    params: { backend, sources: p.unsupported('Use `backend` to see what one backend has.', false) },
    run: async (_, ctx) => (await ctx.files.envs()).toSorted(compareText),
  }),
  file_list: listing('List the files of an environment.', (files, saltenv) => files.files(saltenv)),
  dir_list: listing('List the folders of an environment.', (files, saltenv) => files.dirs(saltenv)),
  empty_dir_list: listing('List the empty folders of an environment.', (files, saltenv) => files.emptyDirs(saltenv)),
  symlink_list: listing(
    'Give the symbolic links of an environment and their targets.',
    async (files, saltenv) => new Dict(await files.symlinks(saltenv)),
  ),
};
