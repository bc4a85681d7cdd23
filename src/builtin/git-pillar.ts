import { CommandError } from '../core/errors.js';
import { defineFunction, type FunctionTable, Outcome } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { type Mirror, mirrorOf } from '../tree/fileserver/backends/git/mirror.js';
import { shownUrl } from '../tree/fileserver/backends/git/origin.js';
import { allPillarRemotes } from '../tree/fileserver/backends/git/remotes.js';
import { Dict } from '../value/value.js';

const ANSWERS = { changed: true, unchanged: null, failed: false } as const;

export const runners: FunctionTable = {
  update: defineFunction({
    summary: 'Fetch the git pillar remotes now. Each gives True if it changed, None if not, and False if it failed.',
    params: {
      branch: p.str('Only the remotes with this branch').optional(),
      repo: p.str('Only the remotes with this URL or name').optional(),
    },
    examples: ['salt-run git_pillar.update', 'salt-run git_pillar.update branch=main'],
    run: async (a, ctx) => {
      const all = allPillarRemotes(ctx.opts);
      if (all.length === 0) throw new CommandError('No git_pillar remotes are configured');
      const repo = a.repo && shownUrl(a.repo);
      const chosen = all
        .filter(({ branch }) => branch === (a.branch ?? branch))
        .filter(({ id, name, origin }) => !repo || [name, origin.url, id.replace(/^\S+\s+/, '')].includes(repo));
      if (chosen.length === 0) throw new CommandError('Specified git branch/repo not found in ext_pillar config');
      const [fetched, answers] = [new Map<Mirror, boolean | null>(), new Dict()];
      for (const { id, origin } of chosen) {
        const mirror = mirrorOf(ctx, origin);
        if (!fetched.has(mirror)) fetched.set(mirror, ANSWERS[await mirror.update(ctx)]);
        answers.set(id, fetched.get(mirror) ?? null);
      }
      return new Outcome(answers, [...fetched.values()].includes(false) ? 1 : 0);
    },
  }),
};
