import { expect, test } from 'vitest';
import { Fleet } from '../support/fleet.js';

test('functions that depend on being published by a master', async () => {
  const fleet = Fleet.forTest({
    states: { 'app/motd': 'hello\n' },
    pillar: { 'top.sls': "base: {'*': [p]}", 'p.sls': "seen: {{ grains.get('rack', 'none') }}" },
  });
  const master = await fleet.master();
  await master.start();
  await fleet.minion(master, 'web1').start();
  await master.untilAnswering('web1');
  const ask = async (...words: string[]) => (await master.json('salt', '-t', '60', 'web1', ...words)).web1;

  expect(await ask('cmd.run', 'echo a | tr a b')).toBe('b');
  expect(await ask('test.kwarg', 'a=1')).toMatchObject({ a: 1, __pub_fun: 'test.kwarg', __pub_tgt: 'web1' });
  expect(await ask('cp.get_file_str', 'salt://app/motd')).toBe('hello\n');

  await ask('grains.setval', 'rack', 'r7');
  expect(await ask('pillar.get', 'seen')).toBe('r7');

  await ask('mine.send', 'rack', 'rack', 'mine_function=grains.get');
  expect(await ask('mine.get', 'rack:r7', 'rack', 'grain')).toEqual({ web1: 'r7' });
  await ask('mine.flush');
  expect(await ask('mine.get', '*', 'rack')).toEqual({});

  expect(await ask('event.send', 'shop/deployed', 'release=42')).toBe(true);
  const fingers = await master.json('salt-key', '-f', 'web1');
  expect(await ask('key.finger')).toBe(fingers.minions.web1);
});
