import { CommandError } from '../../../core/errors.js';
import { defineFunction, type FunctionTable } from '../../../plugin/function.js';
import { p } from '../../../plugin/params.js';
import { reposChanged } from '../../../system/packages/packages.js';
import { loadDriver } from '../../../system/provider.js';
import { withPpaKey } from '../../../system/repos/ppa-key.js';
import { PKGREPO_PROVIDERS } from '../../../system/repos/registry.js';
import { removalParams, repoSettingParams } from '../../../system/repos/store.js';
import { defaultSaltenv } from '../../../tree/render/templates.js';
import { Dict } from '../../../value/value.js';

const repo = p.str("The repository's `deb` line or `ppa:owner/name` (apt), or its ID (dnf and zypper)");

export const repoFunctions: FunctionTable = {
  list_repos: defineFunction({
    summary: 'List the repositories: by address with apt, and by ID with dnf and zypper.',
    params: removalParams,
    run: async (a, ctx) => (await loadDriver(PKGREPO_PROVIDERS, ctx)).list(a),
  }),
  get_repo: defineFunction({
    summary: "Give a repository's settings, or an empty mapping.",
    params: { repo, ...removalParams },
    run: async (a, ctx) => (await loadDriver(PKGREPO_PROVIDERS, ctx)).find(ctx, a.repo, a) ?? new Dict(),
  }),
  mod_repo: defineFunction({
    summary: 'Add a repository, or change its settings. Gives them.',
    params: { repo, saltenv: p.str('The environment of a `salt://` key').optional(), ...repoSettingParams },
    examples: [
      "salt '*' pkg.mod_repo 'deb https://example.com/apt stable main' file=/etc/apt/sources.list.d/example.list",
    ],
    run: async (a, ctx) => {
      const store = await loadDriver(PKGREPO_PROVIDERS, ctx);
      const warn = (message: string): void => ctx.log.warn(message);
      const change = store.planChange(ctx, a.repo, { ...a, saltenv: defaultSaltenv(ctx, a.saltenv), warn });
      if (change) {
        await change.write();
        reposChanged(ctx);
        await change.finish?.();
      }
      const record = store.find(ctx, a.repo, a) ?? new Dict();
      return store.givesBareRecord ? record : new Dict([[a.repo, record]]);
    },
  }),
  del_repo: defineFunction({
    summary: 'Remove a repository, and its file if it was the only one there.',
    params: { repo, ...removalParams },
    run: async (a, ctx) => {
      const store = await loadDriver(PKGREPO_PROVIDERS, ctx);
      const remove = store.planRemoval(ctx, a.repo, await withPpaKey(ctx, a.repo, a));
      if (!remove) throw new CommandError(`Repo ${a.repo} doesn't exist`);
      return remove();
    },
  }),
};
