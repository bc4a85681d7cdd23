import { execFileSync, spawn } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { appendFileSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { type Beacon, openBeacon } from '../../../src/builtin/beacons/kinds/beacon.js';
import { openLoad } from '../../../src/builtin/beacons/kinds/load.js';
import { silentLogger } from '../../../src/core/logger.js';
import { tempFolder, writeTree } from '../../support/folders.js';
import { toDict, toPlain } from '../../support/values.js';

const quiet = { warn: () => {}, call: async () => null };
const poll = async (beacon: Beacon) => (await beacon.poll()).map(({ tag, data }) => ({ tag, ...toPlain(data) }));

test('inotify tells what happened to files, in new folders too', async () => {
  const dir = tempFolder();
  writeTree(dir, { 'tree/old': 'a', single: 'a' });
  const [tree, single] = [join(dir, 'tree'), join(dir, 'single')];
  const mask = ['create', 'delete', 'modify', 'moved_from', 'moved_to'];
  const files = { [tree]: { mask, recurse: true, auto_add: true, exclude: ['*.swp'] }, [single]: null };
  const beacon = await openBeacon('inotify', toDict({ files }), silentLogger, quiet.call);
  onTestFinished(() => beacon.close?.());
  async function sees(change: () => void, ...expected: string[]) {
    const seen = new Set<string>();
    change();
    const look = async () => {
      for (const event of await poll(beacon))
        seen.add(`${event.tag} ${event.path} ${event.change}`.replaceAll(`${dir}/`, ''));
      return [...seen].sort();
    };
    await expect.poll(look, { interval: 10 }).toEqual(expected);
  }
  await sees(() => writeTree(dir, { 'tree/x.swp': '', 'tree/new': '' }), 'tree tree/new IN_CREATE');
  await sees(() => appendFileSync(join(tree, 'old'), 'b'), 'tree tree/old IN_MODIFY');
  await sees(() => mkdirSync(join(tree, 'sub')), 'tree tree/sub IN_CREATE|IN_ISDIR');
  await sees(() => writeFileSync(join(tree, 'sub/f'), ''), 'tree/sub tree/sub/f IN_CREATE');
  await sees(() => rmSync(join(tree, 'new')), 'tree tree/new IN_DELETE');
  await sees(
    () => renameSync(join(tree, 'old'), join(tree, 'b')),
    'tree tree/b IN_MOVED_TO',
    'tree tree/old IN_MOVED_FROM',
  );
  await sees(() => renameSync(join(tree, 'x.swp'), single), 'single single IN_MODIFY');
});

test('service reports changes only, if so asked', async () => {
  const status = [true, true, false, false];
  const beacon = await openBeacon(
    'service',
    toDict({ services: { web: { onchangeonly: true, uncleanshutdown: '/' } } }),
    silentLogger,
    async () => status.shift() ?? null,
  );
  const event = (web: object) => [{ tag: 'web', service_name: 'web', web }];
  expect([await poll(beacon), await poll(beacon), await poll(beacon), await poll(beacon)]).toEqual([
    event({ running: true }),
    [],
    event({ running: false, uncleanshutdown: true }),
    [],
  ]);
});

test('load reports what is out of range', async () => {
  const counts = async (settings: object) => {
    const loads = [1, 3, 4, 1, 3];
    const beacon = openLoad(toDict({ averages: { '1m': [0, 2] }, ...settings }), quiet, () => [
      loads.shift() ?? 0,
      0,
      0,
    ]);
    return (await Promise.all(loads.map(() => 0).map(() => poll(beacon)))).map((events) => events[0]?.['1m'] ?? 0);
  };
  expect(await counts({})).toEqual([0, 3, 4, 0, 3]);
  expect(await counts({ onchangeonly: true })).toEqual([0, 3, 0, 0, 3]);
});

test('diskusage reports mount points at or past their limit', async () => {
  const usage = async (limit: string) =>
    poll(await openBeacon('diskusage', toDict({ '/': limit }), silentLogger, quiet.call));
  expect(await usage('0%')).toEqual([{ mount: '/', diskusage: expect.any(Number) }]);
  expect(await usage('101%')).toEqual([]);
  await expect(usage('full')).rejects.toThrow('must be a percentage');
});

const open = async (name: string, settings: object, log = silentLogger) => {
  const beacon = await openBeacon(name, toDict(settings), log, quiet.call);
  onTestFinished(() => beacon.close?.());
  return beacon;
};

test.each(['memusage', 'swapusage'])('%s reports a share at or past its limit', async (name) => {
  expect(await poll(await open(name, { percent: '0%' }))).toEqual([{ [name]: expect.any(Number) }]);
  expect(await poll(await open(name, { percent: 101 }))).toEqual([]);
  await expect(open(name, {})).rejects.toThrow("needs a 'percent'");
});

test('ps reports a process while it is in the given state', async () => {
  const name = `beacon-${process.pid}-of-a-long-name`;
  const program = join(tempFolder(), name);
  const beacons = await Promise.all(
    ['running', 'stopped'].map((state) => open('ps', { processes: { [name]: state } })),
  );
  const events = () => Promise.all(beacons.map(poll));
  expect(await events()).toEqual([[], [{ [name]: 'Stopped' }]]);
  symlinkSync('/bin/sh', program);
  const child = spawn(program, ['-c', 'read line']);
  onTestFinished(() => void child.kill());
  await expect.poll(events).toEqual([[{ [name]: 'Running' }], []]);
  await expect(open('ps', { processes: { a: 'up' } })).rejects.toThrow("must be 'running' or 'stopped'");
});

test('log reports each new whole line once, through rotation and truncation', async () => {
  const file = join(tempFolder({ log: 'error: old\n' }), 'log');
  const warnings: string[] = [];
  const log = { ...silentLogger, warn: (message: string) => void warnings.push(message) };
  const beacon = await open('log', { file, tags: { bad: { regex: 'error' }, disk: { regex: '.*disk' } } }, log);
  const after = async (text: string) => {
    appendFileSync(file, text);
    return (await poll(beacon)).map(({ tag, raw }) => `${tag} ${raw}`);
  };
  expect(await after('')).toEqual([]);
  expect(await after('no error\nerror: disk\r\nerror: ha')).toEqual(['bad error: disk', 'disk error: disk']);
  appendFileSync(file, 'lf\n');
  expect(await poll(beacon)).toEqual([{ tag: 'bad', match: 'yes', raw: 'error: half', error: '' }]);
  appendFileSync(file, 'error: last\n');
  renameSync(file, `${file}.1`);
  expect(await after('error: first\n')).toEqual(['bad error: last', 'bad error: first']);
  writeFileSync(file, '');
  expect(await after('error\n')).toEqual(['bad error']);
  beacon.discard?.();
  expect(await after('error: in a state run\n')).toEqual([]);
  expect(await after(`error${'x'.repeat(9 * 2 ** 20)}\nerror: newest\n`)).toEqual(['bad error: newest']);
  expect(warnings).toEqual([expect.stringContaining('lines were skipped')]);
});

test('log reads a file that appears later from its start, and refuses faulty settings', async () => {
  const file = join(tempFolder(), 'log');
  const beacon = await open('log', { file, tags: { any: { regex: '.' } } });
  await expect(poll(beacon)).rejects.toThrow('ENOENT');
  writeFileSync(file, 'a\n');
  expect(await poll(beacon)).toMatchObject([{ raw: 'a' }]);
  await expect(open('log', { file, tags: { any: { regex: '(' } } })).rejects.toThrow('(');
  await expect(open('log', { file, tags: { any: {} } })).rejects.toThrow("needs a 'regex'");
});

test('cert_info describes the certificates that are due', async () => {
  const dir = tempFolder({ config: '[req]\ndistinguished_name=dn\n[dn]\n', junk: 'junk' });
  const path = join(dir, 'cert.pem');
  const extensions = [
    'basicConstraints=CA:TRUE,pathlen:1',
    'keyUsage=keyCertSign,digitalSignature',
    'extendedKeyUsage=serverAuth',
    'subjectAltName=DNS:shop.example,IP:127.0.0.1',
    '1.2.3.4=DER:05:00',
  ].flatMap((extension) => ['-addext', extension]);
  const request =
    'req -x509 -config config -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -set_serial 4660';
  const words = [...request.split(' '), '-subj', '/C=NL/O=Shop, Inc./CN=shop', '-keyout', 'key', '-out', path];
  execFileSync('openssl', [...words, ...extensions], { cwd: dir, stdio: 'pipe' });
  const warnings: string[] = [];
  const log = { ...silentLogger, warn: (message: string) => void warnings.push(message) };
  const beacon = await open('cert_info', { files: [join(dir, 'junk'), path] }, log);
  const expiry = new Date(new X509Certificate(readFileSync(path)).validTo).toISOString().slice(0, 19);
  const [{ certificates }] = await poll(beacon);
  expect(certificates).toMatchObject([
    {
      cert_path: path,
      subject: 'C="NL",O="Shop, Inc.",CN="shop"',
      issuer_dict: { C: 'NL', O: 'Shop, Inc.', CN: 'shop' },
      notAfter: `${expiry.replace('T', ' ')}Z`,
      notAfter_raw: `${expiry.replace(/\D/g, '')}Z`,
      serial_number: 4660,
      signature_algorithm: 'ecdsa-with-SHA256',
      version: 2,
      has_expired: false,
    },
  ]);
  expect(certificates[0].extensions.slice(0, 5).map(Object.values)).toEqual([
    ['basicConstraints', 'CA:TRUE, pathlen:1'],
    ['keyUsage', 'Digital Signature, Certificate Sign'],
    ['extendedKeyUsage', 'TLS Web Server Authentication'],
    ['subjectAltName', 'DNS:shop.example, IP Address:127.0.0.1'],
    ['1.2.3.4', '05:00'],
  ]);
  await poll(beacon);
  expect(warnings).toEqual([expect.stringContaining(`Cannot load the certificate ${dir}/junk`)]);
  const count = async (settings: object) => (await poll(await open('cert_info', settings))).length;
  expect(await count({ files: [path], notify_days: 20 })).toBe(0);
  expect(await count({ files: [{ [path]: { notify_days: -1 } }], notify_days: 20 })).toBe(1);
});
