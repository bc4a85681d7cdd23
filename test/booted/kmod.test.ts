import { expect, onTestFinished, test } from 'vitest';
import { singleStates } from '../support/single-state.js';
import { sh } from '../support/throwaway-host.js';

const SAVED = '/etc/modules-load.d/salt_managed.conf';

test('a built-in module is present, and a hyphen in a name is an underscore', async () => {
  const { state } = await singleStates();
  expect(await state('kmod.present', 'ext4')).toMatchObject({ result: true, changes: {} });
  expect(await state('kmod.present', 'crc-itu-t')).toMatchObject({ result: true, changes: { crc_itu_t: 'loaded' } });
  expect((await state('kmod.present', 'crc-itu-t')).comment).toBe('Kernel module crc-itu-t is already present');
  expect(await state('kmod.absent', 'crc-itu-t')).toMatchObject({ result: true, changes: { crc_itu_t: 'removed' } });
});

test('a module that is only saved is removed, and one with a longer name stays', async () => {
  const { state } = await singleStates();
  onTestFinished(() => void sh(`rm ${SAVED}`));
  sh(`printf 'crc7\\ncrc7x\\n' >${SAVED}`);
  const removed = await state('kmod.absent', 'crc7', { persist: true, comment: false });
  expect(removed).toMatchObject({ result: true, changes: { crc7: 'removed' } });
  expect(sh(`cat ${SAVED}`)).toBe('crc7x');
});

test('a module is removed after the one that uses it', async () => {
  const { state } = await singleStates();
  sh('modprobe ip_gre');
  onTestFinished(() => void sh('modprobe -r ip_tunnel'));
  const { changes } = await state('kmod.absent', 'both', { mods: ['gre', 'ip_gre'] });
  expect(changes).toEqual({ gre: 'removed', ip_gre: 'removed' });
});
