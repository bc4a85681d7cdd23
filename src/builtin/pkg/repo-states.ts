import { p } from '../../plugin/params.js';
import { whyFailed } from '../../plugin/perform.js';
import { defineState, failed, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { reposChanged } from '../../system/packages/packages.js';
import { StateRepos } from '../../system/repos/own-repos.js';
import { withPpaKey } from '../../system/repos/ppa-key.js';
import { type RemovalRequest, removalParams, repoSettingParams } from '../../system/repos/store.js';
import { Dict, dict } from '../../value/value.js';

const name = p.str("The repository's `deb` line (apt) or its ID (dnf and zypper)");

const DRY_RUN_CAVEAT =
  'This may cause pkg states to behave differently than stated if this action is repeated without test=True, due to the differences in the configured repositories.';

function repoOf({ name, ppa, copr }: RemovalRequest & { readonly name: string }): string {
  if (ppa !== null) return `ppa:${ppa.replace(/^ppa:/, '')}`;
  return copr === null ? name : `copr:${copr.replace(/^copr:/, '')}`;
}

export const states: StateTable = {
  managed: defineState({
    summary: 'Make sure that a package repository is configured, with its signing key.',
    params: { name, repo: p.unsupported("The 'name' argument is probably what was intended."), ...repoSettingParams },
    plan: async (a, ctx, site) => {
      const { saltenv, warn } = site;
      const enabled = a.enabled ?? (a.disabled === null ? true : null);
      const change = await (await StateRepos.of(ctx, site)).planChange(a.name, { ...a, enabled, saltenv, warn });
      if (!change) return settled(`Package repo '${a.name}' already configured`);
      const changes = change.differences ?? dict({ repo: repoOf(a) });
      return pending(`Package repo '${a.name}' would be configured. ${DRY_RUN_CAVEAT}`, changes, async () => {
        let done = new Dict();
        const reason = await whyFailed(async () => {
          await change.write();
          done = changes;
          reposChanged(ctx);
          await change.finish?.();
        });
        if (reason !== undefined) return failed(`Failed to configure repo '${a.name}': ${reason}`, done);
        return succeeded(`Configured package repo '${a.name}'`, done);
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a package repository is not configured.',
    params: { name, ...removalParams },
    toleratesUnknown: true,
    plan: async (a, ctx, site) => {
      const [repo, repos] = [repoOf(a), await StateRepos.of(ctx, site)];
      const remove = await repos.planRemoval(repo, a);
      if (!remove) return settled(`Package repo ${repo} is absent`);
      return pending(`Package repo '${repo}' will be removed. ${DRY_RUN_CAVEAT}`, new Dict(), async () => {
        const request = await withPpaKey(ctx, repo, a);
        await (request === a ? remove : await repos.planRemoval(repo, request))?.();
        const keyid = request.keyid.join(', ') || undefined;
        return succeeded(`Removed repo ${repo}${keyid ? `, and keyid ${keyid}` : ''}`, dict({ repo, keyid }));
      });
    },
  }),
};
