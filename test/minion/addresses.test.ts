import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { loadConfig } from '../../src/config/load.js';
import { Channel } from '../../src/minion/link/channel.js';
import { loadIdentity } from '../../src/minion/link/identity.js';
import { configuredMasters } from '../../src/minion/link/masters.js';
import { dict } from '../../src/value/value.js';
import { testKeys } from '../protocol/keys.js';
import { Fleet, TRANSPORTS } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

const lookup = vi.hoisted(() => vi.fn());
vi.mock('node:dns/promises', () => ({ lookup }));
const resolvesTo = (...addresses) =>
  lookup.mockImplementation(async () =>
    addresses.map((address) => ({ address, family: address.includes(':') ? 6 : 4 })),
  );

describe.each(TRANSPORTS)('on %s', (transport) => {
  test("every address of the master's name is tried, and a new answer is followed", async () => {
    const fleet = Fleet.forTest();
    const master = await fleet.master({ transport });
    writeTree(master.root, { 'pki/master.pem': testKeys('master').privatePem });
    const minion = fleet.minion(await master.start(), 'web1', { master: 'pair.test', auth_timeout: 1 });
    writeTree(minion.root, { 'pki/minion.pem': testKeys('minion').privatePem });
    const mute = createServer((socket) => socket.on('error', () => {}).resume());
    onTestFinished(() => void mute.close());
    await once(mute.listen(master.config.ret_port, '127.0.0.3'), 'listening');
    const { opts } = await loadConfig('minion', minion.configDir);
    const identity = await loadIdentity(opts);
    const channel = new Channel({ opts, identity, master: configuredMasters(opts)[0], grains: dict });
    onTestFinished(() => channel.close());

    resolvesTo('127.0.0.2', '::1');
    await expect(channel.signIn()).rejects.toThrow(/\(127\.0\.0\.2\).*\(::1\)/);
    resolvesTo('::1', '127.0.0.2', '127.0.0.3', '127.0.0.1');
    expect((await channel.signIn()).grant.address).toBe('127.0.0.1');
    const subscription = await channel.subscribe({ onPublish() {} });
    onTestFinished(() => subscription.close());

    // While it is subscribed, requests stay with the same master.
    resolvesTo('127.0.0.2');
    channel.disconnect();
    expect(await channel.attempt('ping', dict())).toBe(true);
  });
});
