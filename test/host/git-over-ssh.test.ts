import { type ChildProcess, spawn } from 'node:child_process';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Fleet, freePort, until } from '../support/fleet.js';
import { hostMinion } from '../support/host-states.js';
import { installPackages, sh } from '../support/throwaway-host.js';
import { repositoryAt } from '../tree/fileserver/backends/git/repository.js';

const HOME = '/srv/git-ssh';
const PASSPHRASE = 'open $esame';
const key = (name: string) => join(HOME, name);
let server: ChildProcess;
let port: number;

const url = () => `ssh://git-ssh@127.0.0.1:${port}${HOME}/states.git`;

function trust(hostKey: string | undefined) {
  const line = hostKey ? `[127.0.0.1]:${port} $(cat ${key(hostKey)}.pub)` : '';
  sh(`mkdir -p ~root/.ssh; echo "${line}" > ~root/.ssh/known_hosts`);
}

async function masterWith(...settings: object[]) {
  return Fleet.forTest().master({ fileserver_backend: ['gitfs'], gitfs_remotes: [{ [url()]: settings }] });
}

beforeAll(async () => {
  installPackages('git', 'openssh-client', 'openssh-server');
  port = await freePort();
  repositoryAt(join(HOME, 'work')).commit({ motd: 'by ssh', 'top.sls': "base: {'*': [p]}", 'p.sls': 'n: 1' });
  sh(`mkdir -p /run/sshd; cd ${HOME}; useradd -m -p '*' git-ssh
    git clone -q --bare work states.git; chown -R git-ssh states.git
    for name in host other plain; do ssh-keygen -q -t ed25519 -N '' -f $name; done
    ssh-keygen -q -t rsa -b 2048 -m PEM -N '${PASSPHRASE}' -f locked
    cat plain.pub locked.pub > authorized`);
  const options = ['ListenAddress=127.0.0.1', `AuthorizedKeysFile=${key('authorized')}`, 'PidFile=none'];
  const flags = ['-D', '-e', '-f', '/dev/null', '-p', String(port), '-h', key('host')];
  server = spawn('/usr/sbin/sshd', [...flags, ...options.flatMap((option) => ['-o', option])]);
  let said = '';
  server.stderr?.on('data', (text) => {
    said += text;
  });
  await until(() => said.includes('Server listening'));
});
afterAll(() => void server.kill());

test('a master serves files and pillar from a host that it knows, with a plain key and one with a passphrase', async () => {
  trust('host');
  const fleet = Fleet.forTest();
  const locked = [{ privkey: key('locked') }, { pubkey: key('locked.pub') }, { passphrase: PASSPHRASE }];
  const master = await fleet.master({
    fileserver_backend: ['gitfs'],
    gitfs_remotes: [url()],
    gitfs_privkey: key('plain'),
    gitfs_pubkey: key('plain.pub'),
    ext_pillar: [{ git: [{ [`master ${url()}`]: locked }] }],
  });
  const minion = fleet.minion(await master.start(), 'web1');
  expect(await minion.json('salt-call', 'cp.get_file_str', 'salt://motd')).toEqual({ local: 'by ssh' });
  expect(await minion.json('salt-call', 'pillar.get', 'n')).toEqual({ local: 1 });
  expect(master.logs()).not.toMatch(/WARNING|ERROR|esame/);
});

test("git's functions use their identity whatever git_opts holds", async () => {
  trust('host');
  sh(`git init -q ${HOME}/outer/sub; git -C ${HOME}/outer/sub remote add origin ${url()}`);
  const { call } = hostMinion();
  const identity = `identity=${key('plain')}`;
  await call('git.fetch', `${HOME}/outer`, 'git_opts=-C sub', identity);
  expect(sh(`git -C ${HOME}/outer/sub show origin/master:motd`)).toBe('by ssh');
  expect(await call('git.clone', `${HOME}/outer/copy`, url(), 'git_opts=-C srv', identity)).toBe(true);
});

const plain = [{ privkey: key('plain') }];
const locked = (passphrase: string) => [{ privkey: key('locked') }, { passphrase }];

test.each<[string, string | undefined, object[], string]>([
  ['an unknown host', undefined, plain, 'Host key verification failed'],
  ['an unknown host, with a passphrase', undefined, locked(PASSPHRASE), 'Host key verification failed'],
  ["an unknown host, with the user's own keys", undefined, [{ name: 'own' }], 'Host key verification failed'],
  ['a host whose key has changed', 'other', plain, 'HOST IDENTIFICATION HAS CHANGED'],
  ['a key that the host does not take', 'host', [{ privkey: key('other') }], 'Permission denied'],
  ['a wrong passphrase', 'host', locked('guess'), 'Permission denied'],
  ['a passphrase that is left out', 'host', [{ privkey: key('locked') }], 'Permission denied'],
  ['a key that is not there', 'host', [{ privkey: key('absent') }], 'absent not accessible'],
])('%s fails the fetch, with the cause', async (_, hostKey, settings, cause) => {
  trust(hostKey);
  const master = await masterWith(...settings);
  expect(await master.run('salt-run', 'fileserver.update')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining(cause),
  });
  expect(await master.json('salt-run', 'fileserver.file_list')).toEqual([]);
});
