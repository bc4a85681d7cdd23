import type { Context } from '../../plugin/context.js';
import { Outcome } from '../../plugin/function.js';
import { type Mirror, mirrorOf } from '../../tree/fileserver/backends/git/mirror.js';
import { shownUrl } from '../../tree/fileserver/backends/git/origin.js';
import { allPillarRemotes, fileRemotes } from '../../tree/fileserver/backends/git/remotes.js';
import { usesGitfs } from '../../tree/fileserver/server.js';
import { fnmatch } from '../../value/glob.js';
import { dict, type Value } from '../../value/value.js';

type Role = 'gitfs' | 'git_pillar';

/** Each copy with its URL; all of them, or those that `part` names, as a remote's name, a piece of its URL or a glob. */
function copiesOf(ctx: Context, role: Role, part = ''): Map<Mirror, string> {
  const remotes = role === 'git_pillar' ? allPillarRemotes(ctx.opts) : usesGitfs(ctx.opts) ? fileRemotes(ctx.opts) : [];
  const chosen = remotes.filter(
    ({ name, origin }) => name === part || origin.url.includes(part) || fnmatch(origin.url, part),
  );
  return new Map(chosen.map(({ origin }) => [mirrorOf(ctx, origin), shownUrl(origin.url)]));
}

export async function replaceCopies(ctx: Context): Promise<Outcome> {
  const [cleared, errors]: [string[], string[]] = [[], []];
  for (const [mirror, url] of copiesOf(ctx, 'gitfs')) {
    if ((await mirror.update(ctx, { afresh: true })) !== 'failed') cleared.push(`The copy of ${url} was replaced.`);
    else errors.push(`${url} could not be fetched, so its copy was kept.`);
  }
  const answer = dict({ cleared, errors });
  for (const [key, lines] of Object.entries({ cleared, errors })) if (lines.length === 0) answer.delete(key);
  return new Outcome(answer.size > 0 ? answer : 'No cache was cleared', Number(errors.length > 0));
}

export async function setLocks(ctx: Context, remote: string | null): Promise<Value> {
  const locked: string[] = [];
  for (const [mirror, url] of copiesOf(ctx, 'gitfs', remote ?? undefined)) {
    await mirror.lock();
    locked.push(`Set update lock for gitfs remote '${url}'`);
  }
  return locked.length > 0 ? dict({ locked }) : 'No locks were set';
}

export async function clearLocks(ctx: Context, role: Role, remote: string | null): Promise<Value> {
  const cleared: string[] = [];
  for (const [mirror, url] of copiesOf(ctx, role, remote ?? undefined)) {
    if (await mirror.clearLock()) cleared.push(`Removed update lock for ${role} remote '${url}'`);
  }
  return cleared.length > 0 ? dict({ cleared }) : 'No locks were removed';
}
