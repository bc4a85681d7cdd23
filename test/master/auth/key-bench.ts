import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { connectToMaster } from '../../../src/client/connect.js';
import { loadConfig } from '../../../src/config/load.js';
import { auditLogPath } from '../../../src/config/paths.js';
import { silentLogger } from '../../../src/core/logger.js';
import { Channel } from '../../../src/minion/link/channel.js';
import { loadIdentity } from '../../../src/minion/link/identity.js';
import { configuredMasters } from '../../../src/minion/link/masters.js';
import { rotateKey } from '../../../src/minion/link/rotate-key.js';
import { runnerContext } from '../../../src/runtime/local.js';
import { runMasterCall } from '../../../src/runtime/run-function.js';
import { dict } from '../../../src/value/value.js';
import { writeTree } from '../../support/folders.js';
import { fromWire, keyPair, type TestMaster, toWire } from '../wire.js';

const { signal } = new AbortController();

/** Runs a runner in this process, against that master, and gives its value. */
export async function runner({ opts }: Pick<TestMaster, 'opts'>, fun: string, kwargs = {}) {
  const fleet = await connectToMaster(opts);
  const ctx = (await runnerContext({ opts, log: silentLogger, signal }, dict())).derive({ fleet });
  const call = { client: 'runner' as const, fun, arg: [toWire({ __kwarg__: true, ...kwargs })] };
  return fromWire((await runMasterCall(ctx, call).finally(() => fleet.close())).value);
}

/** Publishes a job for one minion, and gives its events. */
export async function job({ opts }: Pick<TestMaster, 'opts'>, id: string, fun: string, more = {}) {
  const fleet = await connectToMaster(opts);
  const events = [];
  try {
    const request = { target: { expression: id, type: 'glob' }, fun, arg: [], timeout: 30, ...more };
    for await (const event of fleet.run(request, signal)) events.push(event);
  } finally {
    fleet.close();
  }
  return events;
}

export function auditOf(master: TestMaster) {
  const lines = readFileSync(auditLogPath(master.opts), 'utf8').trim().split('\n');
  return lines.map((line) => JSON.parse(line));
}

/** Our minion's own sign-in, in this process. Each call starts afresh from its files, as after a restart. */
export function minionOf(master: Pick<TestMaster, 'opts' | 'path'>, id: string, config = {}, key: 'a' | 'b' = 'a') {
  const root = master.path('minions', `${id}-${key}`);
  const place = { id, root_dir: root, pki_dir: join(root, 'pki'), cachedir: join(root, 'cache') };
  writeTree(root, { 'pki/minion.pem': keyPair(key).privatePem, 'pki/minion.pub': keyPair(key).publicPem });
  const minion = {
    config: {
      master: '127.0.0.1',
      master_port: master.opts.get('ret_port'),
      transport: master.opts.get('transport'),
      ...place,
      ...config,
    },
    path: (name: string) => join(root, 'pki', name),
    read: (name: string) => readFileSync(minion.path(name), 'utf8').trim(),
    async opts() {
      writeTree(root, { 'conf/minion': JSON.stringify(minion.config) });
      return (await loadConfig('minion', join(root, 'conf'))).opts;
    },
    /** Signs in and makes a request. Gives `in`, or why not. */
    async start(takesNewestKey = true) {
      const opts = await minion.opts();
      const [identity, [address]] = [await loadIdentity(opts), configuredMasters(opts)];
      const channel = new Channel({ opts, identity, master: address, grains: dict, takesNewestKey });
      try {
        await channel.attempt('ping', dict());
        return 'in';
      } catch (error) {
        return `${error.refusal}: ${error.message}`;
      } finally {
        channel.close();
      }
    },
    rotate: async () => rotateKey({ opts: await minion.opts(), log: silentLogger, signal }, dict()),
  };
  return minion;
}
