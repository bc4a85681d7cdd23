import type { Context } from '../../plugin/context.js';
import { Outcome } from '../../plugin/function.js';
import { type Mirror, mirrorOf } from '../../tree/fileserver/backends/git/mirror.js';
import { shownUrl } from '../../tree/fileserver/backends/git/origin.js';
import { allPillarRemotes, fileRemotes } from '../../tree/fileserver/backends/git/remotes.js';
import { usesGitfs } from '../../tree/fileserver/server.js';
import { fnmatch } from '../../value/glob.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';

type Role = 'gitfs' | 'git_pillar';

/** Each copy with its URL. `part` chooses remotes by name, by a piece of the URL or by a glob. */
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
  const answer = new Dict(Object.entries({ cleared, errors }).filter(([, lines]) => lines.length > 0));
  return new Outcome(answer.size > 0 ? answer : 'No cache was cleared', Number(errors.length > 0));
}

function describeLock({ grains }: Context, role: Role, url: string): string {
  return `update lock for ${role} remote '${url}' on machine_id '${str(grains.get('machine_id') ?? 'no_machine_id_available')}'`;
}

export async function setLocks(ctx: Context, remote: string | null): Promise<Value> {
  const locked: string[] = [];
  for (const [mirror, url] of copiesOf(ctx, 'gitfs', remote ?? undefined)) {
    await mirror.lock();
    locked.push(`Set ${describeLock(ctx, 'gitfs', url)}`);
  }
  return locked.length > 0 ? dict({ locked }) : 'No locks were set';
}

export async function clearLocks(ctx: Context, role: Role, remote: string | null): Promise<Value> {
  const cleared: string[] = [];
  for (const [mirror, url] of copiesOf(ctx, role, remote ?? undefined)) {
    if (await mirror.clearLock()) cleared.push(`Removed ${describeLock(ctx, role, url)}`);
  }
  return cleared.length > 0 ? dict({ cleared }) : 'No locks were removed';
}
