import { rmSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Channel } from '../../../src/minion/link/channel.js';
import { loadIdentity } from '../../../src/minion/link/identity.js';
import { configuredMasters } from '../../../src/minion/link/masters.js';
import { Cipher, newKeyString, newNonce } from '../../../src/protocol/crypto/cipher.js';
import { dict } from '../../../src/value/value.js';
import { fromWire, keyPair, masterSite, serveSite, toWire, type WireMinion } from '../wire.js';
import { minionOf, runner } from './key-bench.js';

async function restartable(config = {}) {
  const site = await masterSite(config);
  const state = {
    master: await serveSite(site),
    async restart(meanwhile = () => {}) {
      await state.master.stop();
      meanwhile();
      state.master = await serveSite(site);
      return state.master;
    },
  };
  onTestFinished(() => state.master.close());
  return state;
}

async function ticketOf(minion: WireMinion) {
  const { saltpan_ticket } = await minion.signIn({ saltpan: 1 });
  return fromWire(minion.session.open(saltpan_ticket));
}

/** Gives `resumed`, with the minion ready for requests, or the kind of full answer that came instead. */
async function resume(minion: WireMinion, { issued, secret }, provedNonce?: string) {
  const [cipher, nonce] = [new Cipher(secret), newNonce()];
  const proof = cipher.seal(toWire({ nonce: provedNonce ?? nonce, tok: minion.key.token }));
  const load = { cmd: '_auth', id: minion.id, nonce, pub: minion.key.publicPem, saltpan: 1, saltpan_master_key: '' };
  const reply = fromWire(
    await minion.send({ enc: 'clear', version: 3, load: { ...load, saltpan_ticket: { issued, proof } } }),
  );
  if (!reply.saltpan_ticket) return reply.load.includes('session') ? 'signed in' : 'refused';
  expect(Object.keys(reply)).toEqual(['enc', 'saltpan_ticket']);
  minion.session = new Cipher(fromWire(cipher.open(reply.saltpan_ticket, nonce)).session);
  return 'resumed';
}

test('after a restart a ticket opens a new session, in which earlier requests cannot be replayed', async () => {
  const site = await restartable();
  const before = await site.master.minion('web1');
  const ticket = await ticketOf(before);
  const seen = before.envelope('ping');
  await before.send(seen);
  const after = await (await site.restart()).minion('web1');
  expect(await resume(after, ticket)).toBe('resumed');
  expect(await after.send(seen)).toBe('bad load');
  expect(await after.request('ping')).toBe(true);
  // The master's keys alone, as in a backup, do not make its tickets.
  const restored = await site.restart(() => rmSync(site.master.path('cache/ticket_seed')));
  expect(await resume(await restored.minion('web1'), ticket)).toBe('signed in');
});

test('a ticket is good only for its own minion, key, time and nonce, and only our minion gets one', async () => {
  const { master } = await restartable();
  const [web1, web2] = [await master.minion('web1'), await master.signedIn('web2')];
  const ticket = await ticketOf(web1);
  expect(await web2.signIn()).not.toHaveProperty('saltpan_ticket');
  expect(await resume(web2, ticket)).toBe('signed in');
  expect(await resume(await master.minion('web1', 'b'), ticket)).toBe('refused');
  expect(await resume(web1, { ...ticket, issued: ticket.issued + 1 })).toBe('signed in');
  expect(await resume(web1, { ...ticket, secret: newKeyString() })).toBe('signed in');
  expect(await resume(web1, ticket, newNonce())).toBe('signed in');
  expect(await resume(web1, ticket)).toBe('resumed');
  const clock = vi.spyOn(Date, 'now').mockReturnValue(ticket.issued + 86_400_000);
  onTestFinished(() => clock.mockRestore());
  expect(await resume(web1, ticket)).toBe('signed in');
});

test.each([
  ['deleted', (path) => rmSync(path('pki/minions/web1'))],
  ['rejected too', (path) => writeFileSync(path('pki/minions_rejected/web1'), keyPair('a').publicPem)],
  ['replaced', (path) => writeFileSync(path('pki/minions/web1'), keyPair('b').publicPem)],
])('a key that was %s while the master was down stays cut off', async (_, change) => {
  const site = await restartable({ auto_accept: false });
  writeFileSync(site.master.path('pki/minions/web1'), keyPair('a').publicPem);
  const ticket = await ticketOf(await site.master.minion('web1'));
  const master = await site.restart(() => change(site.master.path));
  expect(await resume(await master.minion('web1'), ticket)).toBe('refused');
});

test("our minion resumes by itself, and signs in fully once the master's key has changed", async () => {
  const site = await restartable();
  const opts = await minionOf(site.master, 'web1').opts();
  const [identity, [master]] = [await loadIdentity(opts), configuredMasters(opts)];
  const channel = new Channel({ opts, identity, master, grains: dict, takesNewestKey: true });
  onTestFinished(() => channel.close());
  const grantInUse = async () => {
    expect(await channel.request('ping', dict())).toBe(true);
    return channel.grant;
  };
  const first = await grantInUse();
  await site.restart();
  const second = await grantInUse();
  expect(second?.sessionKey).not.toBe(first?.sessionKey);
  expect({ ...second, sessionKey: '', broadcastKey: '' }).toEqual({ ...first, sessionKey: '', broadcastKey: '' });
  await runner(site.master, 'master_key.rotate');
  const third = await grantInUse();
  expect([third?.masterPem === first?.masterPem, third?.ticket?.secret === first?.ticket?.secret]).toEqual([
    false,
    false,
  ]);
});
