import { execFileSync } from 'node:child_process';
import { renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tempFolder, writeTree } from '../support/folders.js';
import { openApi } from './support.js';

const PAGE = '<script src="static/app.js"></script>';
const PLAIN = { Accept: 'text/plain' };
const BROWSER = { Accept: 'text/html,application/xhtml+xml,*/*;q=0.8' };

/** The folder is reached through a link, as SaltGUI's quick start suggests. */
async function openSite(rest: object = {}) {
  const folder = tempFolder();
  writeTree(folder, {
    'real/index.html': PAGE,
    'real/static/app.js': 'start();',
    'real/static/a b/é.CSS': 'a {}',
    'real/static/empty.txt': '',
    'real/static/data.bin': 'x',
    'real/static/.git/config': 'secret',
    'real/static-private/key': 'secret',
  });
  const site = join(folder, 'site');
  symlinkSync(join(folder, 'real'), site);
  return { site, ...(await openApi({}, { app: `${site}/index.html`, static: `${site}/static`, ...rest })) };
}

test('a browser gets the application and its files with their types, and a program still gets the API', async () => {
  const { send } = await openSite();
  const fetched = async (path: string, accept = {}) => {
    const { status, headers, text } = await send(path, undefined, accept);
    return [status, headers.get('content-type')?.replace('; charset=utf-8', ''), text];
  };
  for (const path of ['/', '/login', '/app', '/app/any/page'])
    expect(await fetched(path, BROWSER)).toEqual([200, 'text/html', PAGE]);
  expect(await fetched('/static/app.js', BROWSER)).toEqual([200, 'text/javascript', 'start();']);
  expect(await fetched('/static/a%20b/%C3%A9.CSS?v=2')).toEqual([200, 'text/css', 'a {}']);
  expect(await fetched('/static/empty.txt', { Accept: 'text/plain' })).toEqual([200, 'text/plain', '']);
  expect(await fetched('/static/data.bin')).toEqual([200, 'application/octet-stream', 'x']);
  expect((await send('/static/minions.txt', undefined, { Accept: 'text/plain' })).status).toBe(404);
  expect((await send('/')).json.return).toBe('Welcome');
});

test('a file is sent again only when it has changed, and HEAD gives its length', async () => {
  const { send, site, url } = await openSite();
  const cached = { 'If-None-Match': String((await send('/static/app.js')).headers.get('etag')) };
  expect((await send('/static/app.js', undefined, cached)).status).toBe(304);
  writeFileSync(join(site, 'static/app.js'), 'restart();');
  expect((await send('/static/app.js', undefined, cached)).text).toBe('restart();');
  expect((await fetch(`${url}/static/app.js`, { method: 'HEAD' })).headers.get('content-length')).toBe('10');
});

test('only plain, visible files inside the folder are served', async () => {
  const { site, port } = await openSite();
  symlinkSync('../static-private/key', join(site, 'static/out'));
  symlinkSync('app.js', join(site, 'static/in'));
  execFileSync('mkfifo', [join(site, 'static/pipe')]);
  // fetch would resolve the dots itself.
  const statusOf = (path: string) =>
    new Promise((resolve, reject) => {
      const request = { host: '127.0.0.1', port, path: `/static/${path}`, agent: false };
      get(request, (response) => resolve(response.resume().statusCode)).on('error', reject);
    });
  const outside = [
    '../static-private/key',
    '%2e%2e/index.html',
    '..%2findex.html',
    encodeURIComponent(`${site}/index.html`),
    'out',
  ];
  for (const path of [...outside, '.git/config', 'pipe', '', 'a%20b', 'app.js/x', 'app.js%00', 'x'.repeat(300)])
    expect(await statusOf(path), path).toBe(404);
  expect(await statusOf('in')).toBe(200);
});

test('a link that takes the place of a file during a request is not followed out', async () => {
  const { site, send } = await openSite();
  const [next, served] = ['next', 'changing.txt'].map((name) => join(site, 'static', name));
  let turn = 0;
  // salt-api is in this process, so this runs between the steps of its requests.
  const swap = () => {
    if (turn++ % 2 === 0) writeFileSync(next, 'public');
    else symlinkSync('../static-private/key', next);
    renameSync(next, served);
    swapping = setImmediate(swap);
  };
  let swapping = setImmediate(swap);
  const answers = new Set<string>();
  try {
    for (let count = 0; count < 200; count++) answers.add((await send('/static/changing.txt', undefined, PLAIN)).text);
  } finally {
    clearImmediate(swapping);
  }
  expect(answers).not.toContain('secret');
});

test('app_path, static_path and favicon move the files, under root_prefix', async () => {
  const folder = tempFolder();
  writeTree(folder, { 'icon.ico': 'icon' });
  const { send } = await openSite({
    root_prefix: '/salt',
    app_path: '/ui',
    static_path: '/assets',
    favicon: `${folder}/icon.ico`,
  });
  const paths = ['/salt/ui', '/salt/assets/app.js', '/salt/favicon.ico'];
  expect(await Promise.all(paths.map(async (path) => (await send(path)).text))).toEqual([PAGE, 'start();', 'icon']);
  for (const path of ['/salt/app', '/salt/static/app.js', '/ui']) expect((await send(path)).status).toBe(404);
  await expect(openSite({ static: 'static' })).rejects.toThrow("the key 'static' must be an absolute path");
  await expect(openSite({ static_path: '/jobs' })).rejects.toThrow("'static_path' cannot be /jobs");
});

test('/stats answers while a session lives, or always with stats_disable_auth', async () => {
  const { send, login } = await openApi();
  const session = await login();
  expect(await send('/stats', undefined, session)).toMatchObject({ status: 200, text: '{}' });
  await send('/logout', {}, session);
  expect((await send('/stats', undefined, session)).status).toBe(401);
  expect((await (await openApi({}, { stats_disable_auth: true })).send('/stats')).status).toBe(200);
});
