import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Fleet, saltTools } from '../support/fleet.js';
import { repositoryAt } from '../tree/fileserver/backends/git/repository.js';

test("Salt's minion applies states and pillar that our master takes from git", { timeout: 300_000 }, async () => {
  const fleet = Fleet.forTest();
  const [repository, site] = [repositoryAt(join(fleet.dir, 'git')), join(fleet.dir, 'site')];
  repository.commit(
    {
      'app.sls': `${site}: {file.recurse: [source: 'salt://site', template: jinja, keep_symlinks: True]}`,
      'site/run.sh': '{{ pillar.word }}',
      'pillar/top.sls': "base: {'*': [app]}",
      'pillar/app.sls': 'word: hello',
    },
    { 'site/link': 'run.sh' },
  );
  const master = await fleet.master({
    fileserver_backend: ['gitfs'],
    gitfs_remotes: [repository.url],
    ext_pillar: [{ git: [{ [`master ${repository.url}`]: [{ root: 'pillar' }] }] }],
  });
  await master.start();
  const minion = fleet.minion(master, 'web1', {}, { tools: saltTools() });
  expect(await minion.run('salt-call', 'state.apply', 'app')).toMatchObject({ status: 0 });
  expect(readFileSync(join(site, 'link'), 'utf8')).toBe('hello');
});
