import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { stateRunner } from '../support/state-runner.js';
import { installPackages, sh } from '../support/throwaway-host.js';

beforeAll(() => installPackages('iptables', 'ipset', 'nftables'));
// Debian's iptables keeps its rules in nftables.
afterEach(() => void sh('nft flush ruleset; ipset destroy'));

const failure = (words: string) => ({ result: false, comment: expect.stringContaining(words) });

describe('iptables', () => {
  const rule = { name: 'rule', chain: 'FORWARD', jump: 'ACCEPT' };

  test('a value stays one argument, whatever is in it', async () => {
    const { apply, converge, call } = await stateRunner();
    const comment = `-j "it's" \\ not $HOME!`;
    await converge('iptables.append', { ...rule, comment, match: 'string', algo: 'bm', string: 'nothing here' });
    expect(await call('iptables.get_rules')).toMatchObject({
      filter: { FORWARD: { rules: [{ comment: [comment], string: ['nothing here'], jump: ['ACCEPT'] }] } },
    });
    expect(await apply('iptables.append', { ...rule, protocol: 'tcp --dport 22' })).toMatchObject(
      failure('unknown protocol'),
    );
  });

  test('a dry run saves nothing, and a rule that is in force is saved once', async () => {
    const { apply, work } = await stateRunner();
    const save = join(work, 'new', 'rules');
    sh('iptables -A FORWARD -j ACCEPT');
    expect(await apply('iptables.append', { ...rule, save }, true)).toMatchObject({ result: true });
    expect(existsSync(save)).toBe(false);
    expect((await apply('iptables.append', { ...rule, save })).comment).toContain('Saved');
    expect((await apply('iptables.append', { ...rule, save })).comment).not.toContain('Saved');
    sh(`iptables -F; iptables-restore <${save}; iptables -C FORWARD -j ACCEPT`);
    expect(await apply('iptables.delete', { ...rule, save: work })).toMatchObject({
      ...failure('could not be saved'),
      changes: { locale: 'rule' },
    });
  });

  test('delete removes the rule that it names, and not another one at its position', async () => {
    const { converge } = await stateRunner();
    sh('iptables -A FORWARD -j DROP; iptables -A FORWARD -j ACCEPT');
    await converge('iptables.delete', { ...rule, position: 1 });
    expect(sh('iptables -S | grep ^-A')).toBe('-A FORWARD -j DROP');
  });

  test("several rules are of their state's family, unless they have their own", async () => {
    const { converge } = await stateRunner();
    const rules = [
      { chain: 'FORWARD', jump: 'DROP' },
      { chain: 'FORWARD', jump: 'ACCEPT', family: 'ipv4' },
    ];
    await converge('iptables.append', { name: 'two', family: 'ipv6', rules });
    expect(sh('ip6tables -S | grep ^-A; iptables -S | grep ^-A')).toBe('-A FORWARD -j DROP\n-A FORWARD -j ACCEPT');
  });

  test('aggregate keeps the order of the rules', async () => {
    const { call } = await stateRunner();
    const state = (jump: string, more = {}) => ({
      iptables: ['append', { chain: 'FORWARD' }, { jump }, { aggregate: true }, more],
    });
    const high = { a: state('LOG', { order: 1 }), b: state('ACCEPT', { order: 2 }), c: state('DROP', { order: 3 }) };
    high.b.iptables.push({ onlyif: 'true' });
    await call('state.high', [high]);
    expect(sh('iptables -S FORWARD | grep ^-A | cut -d" " -f4')).toBe('LOG\nACCEPT\nDROP');
  });

  test('a failure among several rules fails the state, and nothing else is removed by mistake', async () => {
    const { apply } = await stateRunner();
    sh('iptables -N inner; iptables -A inner -j DROP');
    const rules = [
      { chain: 'nowhere', jump: 'DROP' },
      { chain: 'FORWARD', jump: 'inner' },
    ];
    expect(await apply('iptables.append', { name: 'two', rules })).toMatchObject({
      ...failure('nowhere'),
      changes: { locale: ['two'] },
    });
    expect(await apply('iptables.chain_absent', { name: 'inner' })).toMatchObject(failure('-A FORWARD -j inner'));
    expect(await apply('iptables.delete', { ...rule, position: 1 })).toMatchObject({ result: true, changes: {} });
    expect(sh('iptables -S | grep ^-A')).toBe('-A FORWARD -j inner\n-A inner -j DROP');
  });
});

describe('ipset', () => {
  test('ranges, comments and exceptions converge', async () => {
    const { converge, apply } = await stateRunner();
    await converge('ipset.set_present', { name: 'hosts', set_type: 'hash:ip', comment: true });
    await converge('ipset.set_present', { name: 'nets', set_type: 'hash:net' });
    const hosts = { name: 'hosts', set_name: 'hosts' };
    await converge('ipset.present', { ...hosts, entry: '192.0.2.0', comment: 'the first' });
    await converge('ipset.present', { ...hosts, entry: `192.0.2.0 comment "it's \\\\ new"` });
    await converge('ipset.present', { ...hosts, entry: '192.0.2.0/30' });
    await converge('ipset.absent', { ...hosts, entry: '192.0.2.2-192.0.2.9' });
    expect(sh('ipset save hosts | grep ^add | cut -d" " -f3 | sort')).toBe('192.0.2.0\n192.0.2.1');

    const nets = { name: 'nets', set_name: 'nets' };
    await converge('ipset.present', { ...nets, entry: ['10.0.0.0/8', '10.1.0.0/16 nomatch', '11.0.0.1-11.0.0.6'] });
    await converge('ipset.absent', { ...nets, entry: '10.1.0.0/16' });
    expect(await apply('ipset.absent', { ...nets, entry: '10.2.3.4' })).toMatchObject(failure('not added'));
  });

  test('a set that is in use keeps its entries when it cannot be removed', async () => {
    const { converge, apply } = await stateRunner();
    sh('ipset create used hash:ip; ipset add used 192.0.2.1');
    await converge('iptables.append', { name: 'rule', chain: 'FORWARD', jump: 'SET', 'add-set': 'used src' });
    expect(await apply('ipset.set_absent', { name: 'used' })).toMatchObject(failure('in use'));
    sh('ipset test used 192.0.2.1; iptables -F');
    // The kernel lets go of a removed rule's set a moment later.
    await expect.poll(() => sh('ipset list -terse used')).toContain('References: 0');
  });
});

describe('nftables', () => {
  const at = { name: 'rule', family: 'inet', table: 'tests', chain: 'web' };
  const rules = () =>
    sh('nft --stateless list chain inet tests web').split('\n').slice(2, -2).join('\n').replaceAll('\t', '');
  const prepare = () => sh('nft "add table inet tests; add chain inet tests web"');

  test.each([
    [{ connstate: 'new,established', proto: 'tcp', dports: '80,443', jump: 'accept' }, 'tcp dport { 80, 443 } accept'],
    [{ if: 'eth0', counter: true, source: '192.0.2.1/32', jump: 'drop' }, 'iifname "eth0" counter ip saddr 192.0.2.1'],
    [{ proto: 'udp', destination: ['::2', '::1'], jump: 'accept' }, 'meta l4proto udp ip6 daddr { ::1, ::2 }'],
    [{ proto: 'tcp', dport: 80, 'redirect-to': 8080 }, 'redirect to :8080'],
    [{ source: '192.0.2.0/24', jump: 'snat', 'to-source': '192.0.2.1' }, 'snat ip to 192.0.2.1'],
    [{ jump: 'masquerade', proto: 'tcp', 'to-ports': '1024-2048' }, 'masquerade to :1024-2048'],
  ])('%j is added once and removed', async (rule, listed) => {
    const { converge } = await stateRunner();
    prepare();
    await converge('nftables.append', { ...at, ...rule });
    expect(rules()).toContain(listed);
    await converge('nftables.delete', { ...at, ...rule });
    expect(rules()).toBe('');
  });

  test('delete removes the rule that it names, and not another one with its handle', async () => {
    const { converge } = await stateRunner();
    prepare();
    const added = sh('nft --echo --handle add rule inet tests web drop; nft add rule inet tests web accept');
    await converge('nftables.delete', { ...at, jump: 'accept', position: Number(/handle (\d+)/.exec(added)?.[1]) });
    expect(rules()).toBe('drop');
  });

  test('an empty argument fails, and does not widen the rule', async () => {
    const { apply, call } = await stateRunner();
    prepare();
    const rule = { ...at, proto: 'tcp', dport: 5432, jump: 'accept' };
    for (const state of ['nftables.append', 'nftables.insert', 'nftables.delete'])
      expect(await apply(state, { ...rule, source: null })).toMatchObject(failure("'source' is empty"));
    for (const dport of [null, '', []])
      expect(await apply('nftables.append', { ...rule, dport })).toMatchObject(failure("'dport' is empty"));
    for (const source of [null, '', ' ', []])
      await expect(call('nftables.build_rule', [], { source, jump: 'accept' })).rejects.toThrow("'source' is empty");
    expect(rules()).toBe('');
  });

  test('an empty chain does not flush the whole table', async () => {
    const { apply } = await stateRunner();
    prepare();
    sh('nft add rule inet tests web drop');
    for (const chain of [null, ''])
      expect(await apply('nftables.flush', { ...at, chain })).toMatchObject(failure("'chain' is empty"));
    expect(rules()).toBe('drop');
    expect(await apply('nftables.flush', { name: 'all', family: 'inet', table: 'tests' })).toMatchObject({
      result: true,
    });
    expect(rules()).toBe('');
  });

  test("Debian's own file can still be loaded twice once the rules are saved in it", async () => {
    const { converge, work } = await stateRunner({ files: { 'nftables.conf': '' } });
    const file = join(work, 'nftables.conf');
    writeFileSync(file, readFileSync('/etc/nftables.conf'));
    prepare();
    await converge('nftables.append', { ...at, connstate: 'new', jump: 'accept', save: true, save_filename: file });
    sh(`chmod +x ${file}; ${file}; ${file}`);
    expect(rules()).toBe('ct state new accept');
  });

  test('a rule that nft rewrites is not added twice, and one that ends another is not taken for it', async () => {
    const { converge } = await stateRunner();
    prepare();
    await converge('nftables.append', { ...at, source: '192.0.2.77/24', jump: 'accept' });
    await converge('nftables.append', { ...at, jump: 'accept' });
    expect(rules()).toBe('ip saddr 192.0.2.0/24 accept\naccept');
  });

  test('policies, chains and saved rules converge, and no value starts another command', async () => {
    const { converge, apply, work } = await stateRunner();
    await converge('nftables.table_present', { name: 'tests', family: 'inet' });
    const chain = { name: 'web', table: 'tests', family: 'inet' };
    await converge('nftables.chain_present', { ...chain, table_type: 'filter', hook: 'forward', priority: -5 });
    await converge('nftables.set_policy', { ...at, policy: 'DROP', save: true, save_filename: work });
    expect(readFileSync(join(work, 'salt-all-in-one.nft'), 'utf8')).toContain('policy drop;');
    expect(await apply('nftables.append', { ...at, jump: 'accept; flush ruleset' })).toMatchObject(failure("'jump'"));
    expect(await apply('nftables.append', { ...at, jump: 'accept', limit: '5/minute' })).toMatchObject(
      failure("'limit'"),
    );
    await converge('nftables.chain_absent', chain);
  });
});

test.each([
  ['iptables.delete', { chain: 'FORWARD', jump: 'DROP' }],
  ['iptables.set_policy', { chain: 'FORWARD', policy: 'DROP' }],
  ['nftables.append', { source: '192.0.2.1', jump: 'accept' }],
  ['nftables.append', { source: '192.0.2.77/24', jump: 'accept' }],
  ['nftables.delete', { jump: 'drop' }],
  ['nftables.set_policy', { policy: 'drop' }],
])('%s with %j fails until its rules are saved', async (fun, args) => {
  const { apply, work } = await stateRunner({ files: { folder: 'A file is in the way.' } });
  sh(`iptables -A FORWARD -j DROP
    nft 'add table ip tests; add chain ip tests web { type filter hook forward priority 0; }; add rule ip tests web drop'`);
  const file = join(work, 'folder', 'rules');
  const saving = fun.startsWith('ip')
    ? { save: file }
    : { table: 'tests', chain: 'web', save: true, save_filename: file };
  const run = (isDry = false) => apply(fun, { name: 'rule', ...args, ...saving }, isDry);
  for (const _ of ['first', 'second']) expect(await run()).toMatchObject(failure('could not be saved'));
  sh(`cd ${work}; rm folder; mkdir folder`);
  expect([(await run(true)).result, existsSync(file)]).toEqual([null, false]);
  expect([(await run()).result, existsSync(file)]).toEqual([true, true]);
  const last = await run();
  expect([last.result, last.changes]).toEqual([true, {}]);
});
