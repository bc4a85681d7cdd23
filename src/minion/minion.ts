import { setTimeout as sleep } from 'node:timers/promises';
import { loadGrains } from '../builtin/grains/core/load.js';
import type { LiveConfig } from '../config/live.js';
import type { Opts } from '../config/opts.js';
import { messageOf } from '../core/errors.js';
import { onAbort } from '../core/lifecycle.js';
import type { Logger } from '../core/logger.js';
import { Memo } from '../plugin/context.js';
import { loadTransport } from '../protocol/transports/load.js';
import type { Host } from '../runtime/local.js';
import type { PluginHost } from '../tree/extensions/supervised/supervisor.js';
import type { Dict } from '../value/value.js';
import { Automation } from './automation/automation.js';
import { Dispatcher } from './jobs/dispatcher.js';
import { Journal } from './jobs/journal.js';
import { Outbox } from './jobs/outbox.js';
import { minionPluginHost } from './jobs/plugin-host.js';
import { Channel } from './link/channel.js';
import { loadIdentity } from './link/identity.js';
import { configuredMasters } from './link/masters.js';
import { stayConnected } from './reconnect.js';
import { MasterSession } from './session.js';

/** Serves until the signal aborts, or every master has rejected this minion's key. */
export async function runMinion(
  config: LiveConfig,
  log: Logger,
  signal: AbortSignal,
  ready: () => void,
): Promise<void> {
  const { opts } = config;
  const host: Host = {
    get opts(): Opts {
      return config.opts;
    },
    log,
    signal,
    caches: new Memo(),
  };
  const masters = configuredMasters(opts);
  const transport = opts.get('transport');
  const [identity, firstGrains] = await Promise.all([
    loadIdentity(opts, log),
    loadGrains(opts, log),
    loadTransport(transport),
  ]);
  for (const option of (['return', 'schedule_returner'] as const).filter((name) => opts.get(name).length > 0)) {
    // The returner may be the tree's, which only a running minion can be told to sync.
    await (await import('../builtin/returners/table.js'))
      .checkReturnerOption(host, option)
      .catch((error) => log.error(messageOf(error)));
  }
  const journal = await Journal.open(opts, log);
  const outbox = await Outbox.open(opts, log, (jid) => journal.finish(jid));
  const plugins: PluginHost = minionPluginHost(host, () => {
    const { channel, pillar } = automation.source;
    return { channel, pillar, grains: dispatcher.grains };
  });
  const dispatcher: Dispatcher = new Dispatcher(host, plugins, firstGrains, journal, outbox, (...asked) =>
    automation.answer(...asked),
  );
  const grains = (): Dict => dispatcher.grains;
  const failover = opts.get('master_type') === 'failover';
  const sharedGap = { unreported: journal.hasGap };
  const sessions = masters.map((master) => {
    const takesResultsOf = (name: string): boolean =>
      failover || name === master.name || !masters.some((other) => other.name === name);
    const onPillar = (session: MasterSession): void => {
      dispatcher.resume(session, takesResultsOf);
      automation.onPillar(session);
    };
    const channel = new Channel({ opts, identity, master, grains, log: host.log, takesNewestKey: true });
    const gap = failover ? sharedGap : { ...sharedGap };
    return new MasterSession(channel, { host, grains, dispatcher, journal, gap, outbox, takesResultsOf, onPillar });
  });
  const automation: Automation = new Automation(host, plugins, dispatcher, sessions);
  config.onChange(() => {
    dispatcher.runner.renewProcesses();
    return automation.onReload();
  });
  config.announce = (outcome) => automation.announce(`salt/minion/${identity.id}/reload`, outcome);
  const closeChannels = (): void => {
    for (const { channel } of sessions) channel.close();
  };
  onAbort(signal, closeChannels);
  try {
    dispatcher.recover();
    await automation.open();
    ready();
    await serveAll(host, failover ? [sessions] : sessions.map((session) => [session]));
  } finally {
    closeChannels();
    await automation.close();
    await dispatcher.close();
    await outbox.close();
    await journal.close();
  }
}

/** One master's rejection does not take the minion away from the others. */
async function serveAll(host: Host, groups: readonly (readonly MasterSession[])[]): Promise<void> {
  const { opts, signal } = host;
  await sleep(Math.random() * opts.get('random_startup_delay') * 1000, undefined, { signal }).catch(() => {});
  const endings = await Promise.allSettled(groups.map((sessions) => stayConnected(host, sessions)));
  if (signal.aborted) return;
  for (const ending of endings) if (ending.status === 'rejected') throw ending.reason;
}
