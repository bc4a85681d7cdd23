import { join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { connectToMaster } from '../../../src/client/connect.js';
import { LiveConfig } from '../../../src/config/live.js';
import { loadConfig } from '../../../src/config/load.js';
import { runTogether } from '../../../src/core/lifecycle.js';
import { silentLogger } from '../../../src/core/logger.js';
import { Refusals } from '../../../src/master/auth/refusals.js';
import type { MinionPrincipal } from '../../../src/master/auth/route.js';
import { openJobParts } from '../../../src/master/job-parts.js';
import { GRACE_MS } from '../../../src/master/presence/presence.js';
import { jobRoutes } from '../../../src/master/routes/jobs.js';
import type { Fleet, JobEvent, JobRequest } from '../../../src/plugin/fleet.js';
import { pack, unpack } from '../../../src/protocol/codec.js';
import { type BusEvent, EventBus } from '../../../src/protocol/events/bus.js';
import { PULL_COMMAND } from '../../../src/protocol/extensions.js';
import { linkSettings } from '../../../src/protocol/settings.js';
import { loadTransport } from '../../../src/protocol/transports/load.js';
import { KeyFiles } from '../../../src/store/keys/key-files.js';
import { openSqliteStore, sqlitePath } from '../../../src/store/sqlite/open.js';
import { anyValue } from '../../../src/value/shape.js';
import type { Value } from '../../../src/value/value.js';
import { tempFolder, writeTree } from '../../support/folders.js';
import { toDict, toPlain } from '../../support/values.js';

export type Bench = Awaited<ReturnType<typeof openBench>>;
export type Job = Partial<JobRequest> & { tgt?: Value; type?: string };

/**
 * The master's job service in this process, with its real store and operator socket. The test plays the minions, at
 * the point where the router has verified them, so it can put them in states that are hard to catch a daemon in.
 */
export async function openBench(ids: string[], config: object = {}, root = tempFolder()) {
  const paths = { root_dir: root, sock_dir: join(root, 'sock'), cachedir: join(root, 'cache') };
  writeTree(root, { master: JSON.stringify({ ...paths, transport: 'tcp', gather_job_timeout: 0.1, ...config }) });
  const { opts } = await loadConfig('master', root);
  const keyStore = new KeyFiles(join(root, 'pki'));
  await keyStore.createFolders();
  for (const id of ids)
    if (!(await keyStore.read('accepted', id))) await keyStore.write('accepted', id, `key of ${id}`);
  const [accepted, subscribers] = [new Set(ids), new Set<string>()];
  const [logged, fired, revocations]: [string[], BusEvent[], ((id: string) => void)[]] = [[], [], []];
  const log = {
    ...silentLogger,
    warn: (text: string) => logged.push(text),
    error: (text: string) => logged.push(text),
  };
  const [bus, refusals] = [new EventBus(log), new Refusals(log)];
  bus.subscribe((event) => fired.push(event));
  const store = await openSqliteStore(sqlitePath(opts.get('cachedir')), { pack, unpack });
  const closers = [() => store.close()];
  const close = async () => {
    for (const next of closers.splice(0)) await next();
  };
  const capabilities = (await loadTransport(opts.get('transport'))).capabilities(linkSettings(opts));
  const { presence, targets, jobs, runs, subscriptions, services } = await openJobParts(
    {
      config: new LiveConfig(opts),
      ...{ opts, log, bus, store, keyStore, capabilities, refusals, cluster: undefined },
      accepted: {
        has: (id) => accepted.has(id),
        ids: () => [...accepted].sort(),
        onRevoked: (f) => revocations.push(f),
      },
      broadcast: { seal: (load) => pack(load), movedStockMinions: new Map() },
    },
    (next) => closers.unshift(next),
  ).catch(async (error) => {
    await close();
    throw error;
  });
  const routes = jobRoutes(jobs);
  const sent: { load: ReturnType<typeof toPlain>; to: readonly string[] | undefined }[] = [];
  const publish = (envelope: Buffer, to?: readonly string[]) => {
    const taken = capabilities.confirmsDelivery ? to?.filter((id) => subscribers.has(id)) : undefined;
    sent.push({ load: toPlain(unpack(envelope)), to: taken ?? to });
    return taken;
  };
  const stopping = new AbortController();
  jobs.deliveries.attach({ port: 0, publish, disconnect() {}, async close() {} });
  const stopped = runTogether(stopping.signal, services).then(close);
  const stop = () => {
    stopping.abort();
    return stopped;
  };
  onTestFinished(stop);
  const fleet = await connectToMaster(opts);
  const topicOf = (id: string) => `saltpan/${Buffer.from(id).toString('hex').padEnd(32, '0')}`;

  async function request(id: string, command: string, { saltpan, ...fields }: Record<string, unknown>) {
    const who = { id, extended: saltpan === 1 } as MinionPrincipal;
    presence.seen(id, who.extended);
    return toPlain((await routes[command]?.(who, toDict({ ...fields, id }))) as Value);
  }

  function link(id: string, ours: boolean, up: boolean) {
    if (up) presence.seen(id, ours);
    subscribers[up ? 'add' : 'delete'](id);
    if (capabilities.namesSubscribers) subscriptions.onSubscriber(id, up);
    else if (ours) subscriptions.onTopic(topicOf(id), up);
  }

  const pull = (id: string, fields: object = {}) =>
    request(id, PULL_COMMAND, { topic: topicOf(id), saltpan: 1, ...fields });

  return {
    ...{ root, opts, store, presence, targets, jobs, runs, subscriptions, refusals },
    ...{ fleet, keyStore, sent, logged, fired, stop, request, pull },
    /** Our minion comes online, and gives the jobs that it pulls. */
    async arrive(id: string) {
      presence.signedIn(id);
      link(id, true, true);
      return (await pull(id)).jobs;
    },
    arriveAsStock(id: string) {
      presence.signedIn(id);
      link(id, false, true);
    },
    leave: (id: string) => link(id, true, false),
    revoke(id: string) {
      accepted.delete(id);
      for (const listener of revocations) listener(id);
    },
    answer: (id: string, jid: string, fields: object = {}) =>
      request(id, '_return', { jid, return: true, retcode: 0, success: true, saltpan: 1, ...fields }),
    /** Answers the nth `find_job` that names this minion. */
    async answerProbe(id: string, running: boolean, nth = 0) {
      const probes = () => sent.filter(({ load }) => load.fun === 'saltutil.find_job' && load.tgt.includes(id));
      await expect.poll(() => probes()[nth], { interval: 2 }).toBeDefined();
      const fields = { jid: probes()[nth]?.load.jid, fun: 'saltutil.find_job', return: running ? { pid: 1 } : {} };
      await request(id, '_return', fields);
    },
    /** Resolves once the job is published. `rest` gives the events after that. */
    async start({ tgt = '*', type = 'glob', ...job }: Job = {}, signal = new AbortController().signal) {
      const full = { target: { expression: tgt, type }, fun: 'test.ping', arg: [], timeout: 60, ...job };
      const stream = fleet.run(full, signal)[Symbol.asyncIterator]();
      const { jid, minions } = (await stream.next()).value;
      const rest = async () => {
        const events: JobEvent[] = [];
        for await (const event of { [Symbol.asyncIterator]: () => stream }) events.push(event);
        return events;
      };
      return { jid: jid as string, minions: minions as string[], rest };
    },
    ask: (command: string, body: object = {}) => askUnchecked(fleet, command, body),
    saveGrains: (id: string, grains: object) => store.minions.saveData(id, { grains: toDict(grains) }),
  };
}

/** Sends any body, and returns the reply as it is on the socket. */
export async function askUnchecked(fleet: Fleet, name: string, body: object) {
  return toPlain(await fleet.ask({ name, request: { read: () => body, write: toDict }, reply: anyValue }, body));
}

/** Moves the steady clock past the grace that minions get after the master starts. */
export function endGrace() {
  const real = performance.now.bind(performance);
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => real() + GRACE_MS);
  onTestFinished(() => clock.mockRestore());
}

/** Each minion's outcome: `return` or the cause of its silence. */
export function outcomes(events: JobEvent[]) {
  return Object.fromEntries(
    events.flatMap((event) =>
      event.type === 'published' ? [] : [[event.id, event.type === 'silent' ? event.cause : event.type]],
    ),
  );
}
