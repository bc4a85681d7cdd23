import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { contextPaths } from '../../../src/builtin/docker/build-context.js';
import { tempFolder } from '../../support/folders.js';
import { stateRunner } from '../../support/state-runner.js';

/** A minion whose engine is this listener or, without one, is not running. */
async function minionWith(listener?: RequestListener, settings = {}) {
  const socket = join(tempFolder({}), 'socket');
  if (listener) {
    const server = createServer(listener).listen(socket);
    onTestFinished(() => void server.close().closeAllConnections());
    await once(server, 'listening');
  }
  return stateRunner({ config: { 'docker.url': `unix://${socket}`, ...settings } });
}

test.each([
  ['docker_container.running', { image: 'web' }],
  ['docker_image.present', {}],
  ['docker_network.present', {}],
  ['docker_volume.present', {}],
])('with no engine, a dry run of %s predicts and a real run says why it fails', async (fun, args) => {
  const { apply } = await minionWith();
  expect(await apply(fun, { name: 'web', ...args }, true)).toMatchObject({ result: null });
  expect(await apply(fun, { name: 'web', ...args })).toMatchObject({
    result: false,
    comment: expect.stringContaining('Cannot connect to the Docker engine at unix://'),
  });
});

test.each([
  [{ port_bindings: '80-81:80' }, "'port_bindings' has '80-81:80', whose ranges do not have the same number"],
  [{ port_bindings: 'nowhere:80:80' }, "'port_bindings' has 'nowhere', which is not an IP address"],
  [{ port_bindings: '80:80', network_mode: 'host' }, 'cannot be used when network_mode is host'],
  [{ ports: '1-99999' }, "'ports' has '1-99999', which is not a port"],
  [{ environment: ['s3cret'] }, "'environment' has an item that is not a key=value pair"],
  [{ env: { A: 1 }, environment: { B: 2 } }, "'env' is an alias for 'environment'"],
  [{ mem_limit: 'lots' }, "'mem_limit' must be a number of bytes"],
  [{ networks: [{ lan: [{ adress: 1 }] }] }, "'networks' has 'adress', which is not one of aliases"],
  [{ skip_translate: true }, "'skip_translate' is not supported"],
])('%j is refused by name', async (args, message) => {
  const { apply } = await minionWith();
  const { result, comment } = await apply('docker_container.running', { name: 'web', image: 'web', ...args }, true);
  expect([result, comment]).toEqual([false, expect.stringContaining(message)]);
});

test('limits and IPv6 bindings take the forms of the Engine API', async () => {
  let sent = '';
  const { call } = await minionWith((request, response) => {
    request.on('data', (piece) => (sent += piece)).on('end', () => response.end('{"Id": "1"}'));
  });
  await call('docker.create', ['web', 'web'], {
    memory: '1.5g',
    memswap_limit: -1,
    device_read_bps: '/dev/sda:1mb',
    blkio_weight_device: ['/dev/sda:200'],
    publish: '[::1]:53:53/sctp',
    restart: false,
    device_requests: [{ count: -1, capabilities: [['gpu']] }],
  });
  expect(JSON.parse(sent).HostConfig).toEqual({
    Memory: 1610612736,
    MemorySwap: -1,
    BlkioDeviceReadBps: [{ Path: '/dev/sda', Rate: 1048576 }],
    BlkioWeightDevice: [{ Path: '/dev/sda', Weight: 200 }],
    PortBindings: { '53/sctp': [{ HostIp: '::1', HostPort: '53' }] },
    RestartPolicy: { Name: 'no', MaximumRetryCount: 0 },
    DeviceRequests: [{ Count: -1, Capabilities: [['gpu']] }],
    NetworkMode: 'default',
  });
});

test('a name stays one part of the path, below the version that is set', async () => {
  const paths: unknown[] = [];
  const listener: RequestListener = (request, response) => response.end(paths.push(request.url) && '{}');
  const { call } = await minionWith(listener, { 'docker.version': '1.40' });
  await call('docker.inspect_volume', ['a?b#c']);
  await expect(call('docker.remove_volume', ['../containers/web'])).rejects.toThrow('is not a valid name');
  expect(paths).toEqual(['/v1.40/volumes/a%3Fb%23c?']);
});

test('an engine that does not answer is given up on', async () => {
  const { call } = await minionWith(() => {});
  await expect(call('docker.create_network', ['lan'], { client_timeout: 0.1 })).rejects.toThrow(
    'did not answer in 0.1',
  );
});

test('a paused container is stopped only with `unpause`', async () => {
  const State = { Running: true, Paused: true };
  const { apply } = await minionWith(({ url = '' }, response) => {
    if (url.includes('/unpause')) State.Paused = false;
    if (url.includes('/stop') && !State.Paused) State.Running = false;
    response.end(JSON.stringify({ Name: '/web', State }));
  });
  expect((await apply('docker_container.stopped', { name: 'web' })).comment).toContain('are paused: web');
  expect((await apply('docker_container.stopped', { name: 'web', unpause: true })).changes).toEqual({
    web: { result: true, state: { old: 'paused', new: 'stopped' } },
  });
});

test.each([
  ['*.log', 'a.log'],
  ['**/*.log', 'a.log sub/b.log sub/deep/c.log'],
  ['# a.log\n/sub/\n!sub/*/c.log', 'sub sub/b.log sub/deep sub/deep/d'],
  ['sub/**\n!**/d', 'sub/b.log sub/deep sub/deep/c.log'],
  ['*\r\n!sub', 'a.log'],
])('the .dockerignore %j leaves out %s', async (rules, left) => {
  const files = ['Dockerfile', 'a.log', 'sub/b.log', 'sub/deep/c.log', 'sub/deep/d'];
  const folder = tempFolder({ '.dockerignore': rules, ...Object.fromEntries(files.map((file) => [file, ''])) });
  const all = ['.dockerignore', 'sub', 'sub/deep', ...files].sort();
  expect(await contextPaths(folder, 'Dockerfile')).toEqual(all.filter((path) => !left.split(' ').includes(path)));
});
