import { AuditLog } from '../client/audit.js';
import type { LiveConfig } from '../config/live.js';
import type { Opts } from '../config/opts.js';
import { JidSource } from '../core/jid.js';
import type { Service } from '../core/lifecycle.js';
import type { Logger } from '../core/logger.js';
import type { EventBus } from '../protocol/events/bus.js';
import type { Capabilities, PublishHooks } from '../protocol/transport.js';
import type { KeyStore } from '../store/key-store.js';
import type { Store } from '../store/tables/store.js';
import { Denials } from './auth/denials.js';
import type { AcceptedMinions } from './auth/keys/accepted-keys.js';
import type { PublishSealer } from './auth/keys/broadcast.js';
import type { Refusals } from './auth/refusals.js';
import type { Cluster } from './cluster/cluster.js';
import { JobService } from './jobs/service.js';
import { Targets } from './jobs/targets.js';
import { Acl } from './operator/acl/authorise.js';
import { Rights } from './operator/acl/rights.js';
import { eventHandlers } from './operator/commands/events.js';
import type { Handler } from './operator/commands/handler.js';
import { jobHandlers } from './operator/commands/jobs.js';
import { denialHandlers } from './operator/commands/keys.js';
import { minionDataHandlers, minionHandlers } from './operator/commands/minions.js';
import { reactorHandlers } from './operator/commands/reactor.js';
import { batchHandlers, runnerHandlers } from './operator/commands/runners.js';
import { OperatorServer } from './operator/server.js';
import { Presence } from './presence/presence.js';
import { ReactorTable } from './reactor/table.js';
import { Batches } from './runners/batches.js';
import { Runs } from './runners/runs.js';
import { upkeepServices } from './upkeep.js';

/** Registers what must be closed. The last to be opened is the first to be closed. */
export type Defer = (close: () => Promise<void>) => void;

/** What jobs, runners and the operator socket are built on. */
export interface JobBasis {
  /** The config that the master started with. An option that reloads is read from `config`. */
  readonly opts: Opts;
  readonly config: LiveConfig;
  readonly log: Logger;
  readonly bus: EventBus;
  readonly store: Store;
  readonly keyStore: KeyStore;
  readonly accepted: AcceptedMinions;
  readonly broadcast: PublishSealer;
  readonly capabilities: Capabilities;
  readonly cluster: Cluster | undefined;
  readonly refusals: Refusals;
}

export interface JobParts {
  readonly presence: Presence;
  readonly targets: Targets;
  readonly jobs: JobService;
  readonly denials: Denials;
  readonly runs: Runs;
  readonly reactorTable: ReactorTable;
  readonly subscriptions: Required<Pick<PublishHooks, 'onSubscriber' | 'onTopic'>>;
  /** These may start once `jobs.deliveries` has its publish server. */
  readonly services: readonly Service[];
  /** So may this, which opens the port of `python_client`. */
  readonly openPythonClient: () => Promise<void>;
}

/** Builds presence, jobs, runners and the operator socket. None of them opens a network port. */
export async function openJobParts(basis: JobBasis, defer: Defer, more: readonly Handler[] = []): Promise<JobParts> {
  const { opts, config, log, bus, store, keyStore, accepted, broadcast, capabilities: transport, cluster } = basis;
  const keepData = opts.get('preserve_minion_cache');
  const presence = await Presence.load(transport, accepted, store.minions, keepData);
  defer(() => {
    presence.refresh();
    return presence.save().catch((error) => log.error('Recording presence failed.', error));
  });
  accepted.onRevoked((id) => {
    presence.forget(id);
    store.minions
      .forget(id, { keepData })
      .catch((error) => log.child({ minion: id }).error(`Cannot remove the data of '${id}'.`, error));
  });
  const targets = new Targets(accepted, store.minions, opts.get('nodegroups'));
  const acl = new Acl(opts, targets, store.jobs);
  const [jids, relay] = [cluster?.jids ?? new JidSource(), cluster?.relay];
  const jobs = new JobService({
    opts,
    log,
    bus,
    store,
    keyStore,
    accepted,
    broadcast,
    transport,
    presence,
    targets,
    authoriser: acl,
    jids,
    relay,
    refusals: basis.refusals,
  });
  await jobs.continueJids();
  const { publisher, probes } = jobs;
  const denials = new Denials({ log, history: store.keyHistory, keyStore, presence, probes });
  const runs = new Runs({ opts, config, log, bus, store: store.jobs, authoriser: acl, jids });
  defer(() => runs.close());
  const batches = new Batches({ log, bus, store: store.jobs, authoriser: acl, jids, publisher });
  defer(() => batches.close());
  const reactorTable = await ReactorTable.load(opts);
  config.follow(async (next) => {
    const [rights, table] = [new Rights(next), await ReactorTable.load(next)];
    return () => {
      [acl.rights, targets.nodegroups] = [rights, next.get('nodegroups')];
      reactorTable.adopt(table);
    };
  });
  const handlers = [
    ...jobHandlers(store.jobs, store.waiting, log),
    ...minionHandlers(accepted, keyStore, presence, targets, bus, new AuditLog(opts, log)),
    ...minionDataHandlers(store.minions, store.mine, targets),
    ...runnerHandlers(runs),
    ...batchHandlers(batches),
    ...eventHandlers(bus),
    ...denialHandlers(denials),
    ...more,
    ...reactorHandlers(reactorTable, cluster !== undefined),
  ];
  const operators = await OperatorServer.listen({ config, log, bus, acl, tokens: store.tokens, publisher, handlers });
  defer(() => operators.close());
  const subscriptions: JobParts['subscriptions'] = {
    onSubscriber: (id, connected) => {
      presence.onSubscriber(id, connected);
      jobs.subscribed(id);
    },
    onTopic: (topic, subscribed) => presence.onTopic(topic, subscribed),
  };
  const services: Service[] = [
    (stop) => operators.serve(stop),
    async (stop) => cluster?.serve({ log, bus, accepted, transport, presence, jobs }, stop),
    (stop) =>
      presence.clones.serve(
        {
          log,
          bus,
          probe: (ids, onAnswer) => jobs.probes.askForClones(ids, onAnswer),
          share: (id, machines) => presence.otherMasters?.cloned(id, machines),
        },
        stop,
      ),
    ...upkeepServices(opts, log, store, presence, jobs),
  ];
  const openPythonClient = async (): Promise<void> => {
    const { servePythonClients } = await import('./python-client/server.js');
    const { sessions } = operators;
    const { refusals } = basis;
    await servePythonClients(
      { opts, config, log, bus, acl, accepted, sessions, publisher, runs, jids, refusals },
      defer,
    );
  };
  return { presence, targets, jobs, denials, runs, reactorTable, subscriptions, services, openPythonClient };
}
