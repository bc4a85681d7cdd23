import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { Fleet } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';
import { sh } from '../support/throwaway-host.js';

const STATES = {
  'top.sls': "base: {'*': [web]}",
  'web/init.sls': `
nginx:
  pkg.installed: []
  service.running:
    - enable: true
    - reload: true
    - require: [pkg: nginx, file: /etc/nginx/sites-enabled/default]
    - watch: [file: /etc/nginx/sites-enabled/greeting]

/etc/nginx/sites-enabled/default:
  file.absent: [require: [pkg: nginx]]

/etc/nginx/sites-enabled/greeting:
  file.managed:
    - source: salt://web/site.conf
    - template: jinja
    - require: [pkg: nginx]
`,
  'web/site.conf': `server {
  listen 127.0.0.1:8088;
  location / { return 200 "{{ pillar['greeting'] }} from {{ grains['id'] }}"; }
}
`,
};

const SERVICE = 'service_|-nginx_|-nginx_|-running';

async function page() {
  return (await fetch('http://127.0.0.1:8088/', { headers: { connection: 'close' } })).text();
}

test('a master and a minion set up nginx, and reload it when the pillar changes', async () => {
  const fleet = Fleet.forTest({
    states: STATES,
    pillar: { 'top.sls': "base: {'*': [site]}", 'site.sls': 'greeting: Hello' },
  });
  onTestFinished(() => void sh('service nginx stop || true'));
  const { master } = await fleet.running(['web1']);
  const highstate = async () => {
    const states: Record<string, { result: boolean; changes: object }> = (
      await master.json('salt', 'web1', 'state.apply')
    ).web1;
    expect(
      Object.values(states).map(({ result }) => result),
      JSON.stringify(states),
    ).toEqual([true, true, true, true]);
    return states;
  };

  expect((await highstate())[SERVICE].changes).toEqual({ nginx: true });
  await expect.poll(page).toBe('Hello from web1');
  const pid = readFileSync('/run/nginx.pid', 'utf8');

  writeTree(fleet.pillar, { 'site.sls': 'greeting: Welcome' });
  expect((await highstate())[SERVICE]).toMatchObject({ comment: 'Service reloaded', changes: { nginx: true } });
  await expect.poll(page).toBe('Welcome from web1');
  expect(readFileSync('/run/nginx.pid', 'utf8')).toBe(pid);

  expect(Object.values(await highstate()).map(({ changes }) => changes)).toEqual([{}, {}, {}, {}]);
});
