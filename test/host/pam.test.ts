import { afterAll, beforeAll, expect, test } from 'vitest';
import { credentials, httpClient } from '../api/support.js';
import { Fleet, freePort, type Node } from '../support/fleet.js';
import { sh } from '../support/throwaway-host.js';

const PASSWORD = 'pä$$ "word"';
const fleet = new Fleet();
let master: Node;
let port: number;

function salt(user: string, password = PASSWORD, fun = 'test.ping') {
  const command = master.launch('salt', ['-a', 'pam', `--username=${user}`, '--out=json', 'web1', fun], {
    stdio: 'pipe',
  });
  command.child.stdin?.end(`${password}\n`);
  return command.done;
}

beforeAll(async () => {
  sh(`groupadd pam-ops
    for user in pam-ann pam-bob pam-locked pam-expired pam-empty; do
      useradd -G pam-ops $user
      echo $user':${PASSWORD}' | chpasswd
    done
    gpasswd -d pam-bob pam-ops; usermod -L pam-locked; chage -E 1 pam-expired; passwd -d pam-empty`);
  port = await freePort();
  ({ master } = await fleet.running(['web1'], {
    external_auth: { pam: { 'pam-ops%': ['test.*'] } },
    netapi_enable_clients: ['local'],
    rest_cherrypy: { host: '127.0.0.1', port, disable_ssl: true },
  }));
});
afterAll(() => fleet.close());

test("a group's member logs in with the system's password, and has the group's rights only", async () => {
  expect(JSON.parse((await salt('pam-ann')).stdout)).toEqual({ web1: true });
  expect((await salt('pam-ann', PASSWORD, 'grains.items')).stderr).toContain("does not let 'pam-ann' run grains.items");
});

test.each([
  ['a wrong password', 'pam-ann', 'guess'],
  ['a user outside the group', 'pam-bob', PASSWORD],
  ['a locked account', 'pam-locked', PASSWORD],
  ['an expired account (CVE-2022-22967)', 'pam-expired', PASSWORD],
  ['an account without a password', 'pam-empty', 'anything'],
])('%s is refused', async (_, user, password) => {
  expect(await salt(user, password)).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringContaining('Authentication failure of type "eauth"'),
  });
});

test('an ordinary account reaches the master with -a, and later with its saved token', async () => {
  // The project may lie in a folder that other users cannot enter.
  sh(`mkdir -p /opt/pam-saltpan /home/pam-bob; chown pam-bob /home/pam-bob
    cp -r bin dist package.json ${process.execPath} /opt/pam-saltpan; chmod -R a+rX /opt/pam-saltpan`);
  const asBob = (flags: string) =>
    `HOME=/home/pam-bob setpriv --reuid=pam-bob --regid=pam-bob --clear-groups /opt/pam-saltpan/node \
      /opt/pam-saltpan/bin/salt -c ${master.configDir} --out=txt ${flags} web1 test.ping`;
  expect(() => sh(asBob(''))).toThrow('not in publisher_acl');
  expect(sh(`echo '${PASSWORD}' | ${asBob('-T -a pam --username=pam-ann')}`)).toBe('web1: True');
  expect(sh(asBob(''))).toBe('web1: True');
});

test("salt-api works as an account without rights, and is handed none of the master's files", async () => {
  expect(await master.run('salt-api', '-d', '-u', 'nobody')).toMatchObject({ status: 0 });
  expect(sh(`stat -c %U /proc/$(cat ${master.root}/var/run/salt-api.pid)`)).toBe('nobody');
  expect(sh(`find ${master.root} -user nobody`)).toBe(`${master.root}/var/log/salt/api`);
  const ping = { client: 'local', tgt: '*', fun: 'test.ping', ...credentials('pam-ann', PASSWORD, 'pam') };
  expect((await httpClient(port).send('/run', ping)).json).toEqual({ return: [{ web1: true }] });
});
