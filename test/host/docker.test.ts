import { linkSync, symlinkSync } from 'node:fs';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { tempFolder } from '../support/folders.js';
import { stateRunner } from '../support/state-runner.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const HOME = '/srv/test-docker';
const config = { 'docker.url': `unix://${HOME}/socket` };
const RUNNING = 'docker_container.running';
const image = 'base:1';
const docker = (words: string) => sh(`docker --host ${config['docker.url']} ${words}`);

beforeAll(() => {
  installPackages('busybox-static', 'docker.io', 'docker-registry', 'procps');
  sh(`test/fixtures/docker/engine start ${HOME}`);
  vi.stubEnv('DOCKER_CONFIG', `${HOME}/client`);
});
afterAll(() => {
  vi.unstubAllEnvs();
  sh(`test/fixtures/docker/engine stop ${HOME}`);
});

test('a network that the engine will not remove gets its containers back', async () => {
  const { apply } = await stateRunner({ config });
  docker(`run -d --name bridged ${image}`);
  onTestFinished(() => void docker('rm -f bridged'));
  for (const [fun, args] of [
    ['present', { labels: 'new' }],
    ['absent', {}],
  ] as const) {
    const { result, changes, comment } = await apply(`docker_network.${fun}`, { name: 'bridge', ...args });
    expect([result, changes, comment]).toEqual([false, {}, expect.stringContaining('Failed to remove network')]);
    expect(docker("inspect -f '{{.NetworkSettings.Networks.bridge.IPAddress}}' bridged")).toMatch(/^172\.17\./);
  }
});

test("a network named like the start of another's ID does not have that one's containers", async () => {
  const { apply } = await stateRunner({ config });
  const name = docker('network create foreign').slice(0, 6);
  docker(`network create ${name}`);
  docker(`run -d --name foreigner --network foreign ${image}`);
  onTestFinished(() => void [docker('rm -f foreigner'), docker('network rm foreign')]);
  const { result, changes } = await apply('docker_network.absent', { name });
  expect([result, changes]).toEqual([true, { removed: true }]);
  expect(docker("network inspect -f '{{range .Containers}}{{.Name}}{{end}}' foreign")).toBe('foreigner');
});

test('a dry run leaves no container or volume, and a change shows no password', async () => {
  const { apply, converge } = await stateRunner({ config });
  const args = {
    name: 'dry',
    image,
    volumes: '/unnamed',
    environment: { DB_PASSWORD: 'first', URL: 'pg://u:first@h' },
  };
  await converge(RUNNING, args);
  const everything = () => docker('ps -aq') + docker('volume ls -q');
  const before = everything();
  const changed = { ...args, binds: 'named:/data', environment: { DB_PASSWORD: 'second' }, hostname: 'other' };
  const { changes } = await apply(RUNNING, changed, true);
  expect(everything()).toBe(before);
  expect(changes.container).toMatchObject({
    Config: {
      Env: { old: ['DB_PASSWORD=<redacted>', 'URL=pg://u:<redacted>@h'], new: ['DB_PASSWORD=<redacted>'] },
      Hostname: { new: 'other' },
    },
    HostConfig: { Binds: { old: null, new: ['named:/data'] } },
  });
  expect(JSON.stringify(await converge(RUNNING, changed))).not.toMatch(/first|second/);
});

test('secrets in labels, log options, commands and health checks are in no result', async () => {
  const { apply, converge } = await stateRunner({ config });
  const args = (secret: string) => ({
    name: 'discreet',
    image,
    command: ['sh', '-c', `DB_PASSWORD=${secret} sleep 600`, '--requirepass', secret],
    labels: { 'proxy.basicauth.users': secret, tier: secret.length },
    log_config: { Type: 'json-file', Config: { tag: `https://me:${secret}@logs` } },
    healthcheck: { test: ['CMD-SHELL', `true --token ${secret}`] },
    shutdown_timeout: 0,
  });
  await converge(RUNNING, args('s3cret'));
  const predicted = await apply(RUNNING, args('other-s3cret'), true);
  expect(predicted.changes.container).toMatchObject({
    Config: { Labels: { old: { tier: '6' }, new: { tier: '12' } } },
  });
  const results = [predicted, await converge(RUNNING, args('other-s3cret'))];
  for (const secret of ['s3cret', 'other-s3cret']) {
    const network = { name: 'discreet', labels: { api_key: secret }, driver_opts: { token: secret } };
    results.push(await converge('docker_network.present', network));
  }
  expect(JSON.stringify(results)).not.toContain('s3cret');
});

test('a container that the engine refuses leaves the old one running, and nothing else', async () => {
  const { apply, converge } = await stateRunner({ config });
  const args = { name: 'kept', image, auto_remove: true };
  await converge(RUNNING, args);
  const before = docker('ps -aq');
  for (const [more, cause] of [
    [{ log_driver: 'none-such' }, 'none-such'],
    [{ force: true, networks: ['none', 'bridge'] }, 'Error'],
    [{ networks: 'later' }, 'The following networks are not present: later'],
    [{ image: '127.0.0.1:5000/none' }, 'Failed to pull 127.0.0.1:5000/none'],
  ] as const) {
    expect(await apply(RUNNING, { ...args, ...more })).toMatchObject({
      result: false,
      changes: {},
      comment: expect.stringContaining(cause),
    });
    expect(docker('ps -aq')).toBe(before);
  }
  expect(await apply(RUNNING, { ...args, networks: 'later' }, true)).toMatchObject({ result: null });
  const { changes } = await converge(RUNNING, { ...args, labels: 'new' });
  expect(changes.container_id).toMatchObject({ added: docker("inspect -f '{{.Id}}' kept") });
});

test("a name that is the start of another object's ID does not mean that object", async () => {
  const { apply } = await stateRunner({ config });
  const [container, network] = [docker(`create ${image}`), docker('network create by-id')];
  expect((await apply('docker_container.absent', { name: `${container}`.slice(0, 6) })).changes).toEqual({});
  expect((await apply('docker_network.absent', { name: `${network}`.slice(0, 6) })).changes).toEqual({});
  expect(docker("inspect -f '{{.Id}}' by-id") + docker(`inspect -f '{{.Id}}' ${container}`)).toBe(network + container);
});

test('a replaced network gets its containers back, also the stopped ones, and one that is refused is restored', async () => {
  const { apply, converge } = await stateRunner({ config });
  const network = { name: 'moved', subnet: '10.7.0.0/24' };
  docker(`run -d --name outside ${image}`);
  await converge('docker_network.present', network);
  await converge('docker_network.present', { ...network, containers: 'outside' });
  docker(`create --name asleep --network moved --ip 10.7.0.9 --network-alias nap ${image}`);
  const refused = await apply('docker_network.present', { ...network, subnet: '172.17.0.0/16' });
  expect(refused).toMatchObject({ result: false, changes: {}, comment: expect.stringContaining('overlaps') });
  expect(await apply('docker_network.present', network)).toMatchObject({ result: true, changes: {} });
  const { changes } = await converge('docker_network.present', { ...network, subnet: '10.6.0.0/24' });
  expect(changes).toMatchObject({ recreated: true, reconnected: ['asleep', 'outside'] });
  docker('start asleep');
  expect(docker("inspect -f '{{.NetworkSettings.Networks.moved}}' asleep")).toMatch(/nap.* 10\.6\.0\./);
  await converge('docker_network.absent', { name: 'moved' });
});

test('a missing image is pulled with the credentials of a helper, and a new image replaces the container', async () => {
  const { apply, converge } = await stateRunner({ config });
  const client = tempFolder({
    'config.json': '{"credHelpers": {"127.0.0.1:5000": "own"}, "proxies": {"default": {"noProxy": "localhost"}}}',
    'docker-credential-own': `#!/bin/sh\n[ "$(cat)" = 127.0.0.1:5000 ] && echo '{"Username": "me", "Secret": "s3cret"}'`,
    Dockerfile: `FROM ${image}\nLABEL second=yes`,
  });
  sh(`chmod +x ${client}/docker-credential-own`);
  vi.stubEnv('DOCKER_CONFIG', client).stubEnv('PATH', `${client}:${process.env.PATH}`);
  const args = { name: 'pulled', image: '127.0.0.1:5000/base:1' };
  expect((await converge(RUNNING, args)).changes.image).toMatchObject({ retcode: 0 });
  expect(docker('exec pulled env')).toContain('NO_PROXY=localhost');
  await apply('docker_image.present', { name: '127.0.0.1:5000/base', tag: 1, build: client, force: true });
  expect((await converge(RUNNING, args)).comment).toBe("Replaced container 'pulled'. Container has a new image.");
  vi.stubEnv('DOCKER_CONFIG', `${HOME}/client`);
});

test('a pull or build that fails, fails its state, and links reach a build as links', async () => {
  const { apply, converge } = await stateRunner({ config });
  const build = tempFolder({
    Dockerfile: `FROM ${image}\nCOPY . /app\nRUN cat /app/soft /app/hard`,
    a: 'x',
    bad: 'FAIL',
  });
  linkSync(`${build}/a`, `${build}/hard`);
  symlinkSync('a', `${build}/soft`);
  await converge('docker_image.present', { name: 'links', tag: 1, build });
  expect(docker('run --rm links:1 find /app -type l')).toBe('/app/soft');
  for (const [args, cause] of [
    [{ name: '127.0.0.1:5000/none' }, 'manifest unknown'],
    [{ name: 'bad', tag: 1, build, dockerfile: 'bad' }, 'unknown instruction: FAIL'],
    [{ name: 'bad', tag: 1, load: `${build}/bad` }, 'unexpected EOF'],
  ] as const) {
    const { result, comment } = await apply('docker_image.present', args);
    expect([result, comment]).toEqual([false, expect.stringContaining(cause)]);
  }
});

test('a dry run keeps a volume, and the password of a share is not shown', async () => {
  const { converge } = await stateRunner({ config });
  const driver_opts = { type: 'cifs', device: '//files/share', o: 'username=u,password=s3cret' };
  const created = await converge('docker_volume.present', { name: 'share', driver_opts });
  expect(created.changes.created).toMatchObject({ Options: { o: 'username=u,password=<redacted>' } });
  await converge('docker_volume.absent', { name: 'share' });
});
