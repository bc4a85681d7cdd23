import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { ensureKeyPair } from '../../src/protocol/crypto/keys.js';
import { type Fleet, freePort, type Node } from '../support/fleet.js';

/** Masters with one key pair, started together. They differ in address and not in port, as a minion's list needs. */
export async function startMasters(fleet: Fleet, count: number, config: Record<string, unknown>) {
  const ports = { publish_port: await freePort(), ret_port: await freePort() };
  const masters: Node[] = [];
  for (let n = 1; n <= count; n++) {
    const master = await fleet.master({ ...ports, interface: `127.0.0.${n}`, ...config }, { name: `master${n}` });
    if (masters[0]) cpSync(join(masters[0].root, 'pki'), join(master.root, 'pki'), { recursive: true });
    else await ensureKeyPair(join(master.root, 'pki'), 'master', 2048);
    masters.push(master);
  }
  return Promise.all(masters.map((master) => master.start()));
}

export function failingOver(...masters: Node[]) {
  return { master: masters.map(({ config }) => config.interface), master_type: 'failover' };
}
