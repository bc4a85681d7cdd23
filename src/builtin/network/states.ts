// These states work through the `ip` functions, as Salt's do, so that a tree's own `ip` module serves too.
import { networkInterfaces } from 'node:os';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { hasOwnFunction, perform, whyFailed } from '../../plugin/perform.js';
import {
  defineState,
  failed,
  type Plan,
  pending,
  type StateSite,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { runTool } from '../../system/command/tool.js';
import { unifiedDiff } from '../../system/files/diff.js';
import { Unapplied } from '../../system/network/unapplied.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import { followsMaster, iface } from './ip.js';

const test = p.unsupported('Give `test=True` to the whole run.', false);

/** How the config that a state asks for differs from what is written. */
interface Difference {
  /** There is no diff if nothing is written yet. */
  readonly diff: string | undefined;
  readonly write: () => Promise<unknown>;
}

async function compare(
  ctx: Context,
  site: StateSite,
  what: 'interface' | 'bond' | 'routes' | 'network_settings',
  args: readonly Value[],
  settings: Dict,
): Promise<Difference | undefined> {
  const warning = ctx.derive({ log: { ...ctx.log, warn: site.warn } });
  const build = async (isTest: boolean): Promise<Value> =>
    warning.call(`ip.build_${what}`, args, new Dict(settings).set('test', isTest));
  const lines = (value: Value): string[] => (truthy(value) ? p.strings('').coerce(value) : []);
  const old = lines(await ctx.call(`ip.get_${what}`, args.slice(0, 1)));
  const diff = unifiedDiff(old, lines(await build(true)))
    .map((line, at) => (at < 2 || line.startsWith('@@') ? line.replace('\n', '') : line))
    .map((line) => line.replace(/((psk|passphrase|password|wireless-key\d?)\s+).*/, '$1<redacted>'));
  if (diff.length === 0) return undefined;
  return { diff: old.length > 0 ? diff.join('\n') : undefined, write: () => build(false) };
}

function prediction(subject: string, { diff }: Difference): string {
  return diff ? `${subject} set to be updated:\n${diff}` : `${subject} set to be added.`;
}

/** An alias such as `eth0:1` is up while it has an address. */
async function isUp(ctx: Context, name: string): Promise<boolean> {
  if (Object.hasOwn(networkInterfaces(), name)) return true;
  const links = await runTool(ctx, ['ip', '-oneline', 'link', 'show', 'up']);
  return Array.from(links.matchAll(/^\d+: ([^:@\s]+)/gm), ([, link]) => link).includes(name);
}

const managedParams = {
  name: iface,
  enabled: p.bool('It is up, now and after a boot').default(true),
  type: p
    .str('`eth`, `bond`, `slave`, `bridge` or `vlan`; on Red Hat also `alias`, `team`, `teamport`, `ipip` or `ib`')
    .default('eth'),
  noifupdown: p.bool('Only write the config').default(false),
  test,
  settings: p.extra('Its settings, such as `proto`, `ipaddr`, `netmask`, `gateway` and `dns`'),
};
type Managed = Args<typeof managedParams>;

/** What is done to the running interface, and Salt's words for it. */
interface Switch {
  readonly status: string;
  readonly would: string;
  readonly make: () => Promise<unknown>;
}

async function planSwitch(
  ctx: Context,
  a: Managed,
  isEdited: boolean,
  hasFailed: boolean,
): Promise<Switch | undefined> {
  const isChanged = isEdited || hasFailed;
  if (a.noifupdown || followsMaster(a.type)) return undefined;
  // On Red Hat such a file holds a range of aliases, and is not an interface.
  if (/-range\d*$/.test(a.name)) {
    const make = (): Promise<Value> => perform(ctx, 'service.restart', ['network']);
    return isChanged ? { status: 'restart to validate', would: 'restarted', make } : undefined;
  }
  const turn = (direction: string) => (): Promise<Value> => perform(ctx, `ip.${direction}`, [a.name, a.type]);
  const up = async (whyNotDown?: string): Promise<void> => {
    const said = str(await turn('up')());
    // ifup does nothing, and exits 0, for an interface that it has on record as up.
    if (said.includes('already configured')) throw new CommandError([whyNotDown, said].filter(Boolean).join('\n'));
  };
  // It is brought up again even if it did not go down cleanly.
  const restart = (): Promise<void> => whyFailed(turn('down')).then(up);
  if (!(await isUp(ctx, a.name)))
    return a.enabled ? { status: 'is up', would: 'brought up', make: hasFailed ? restart : up } : undefined;
  if (!a.enabled) return { status: 'down', would: 'brought down', make: turn('down') };
  return isChanged ? { status: 'restart to validate', would: 'restarted', make: restart } : undefined;
}

async function planInterface(a: Managed, ctx: Context, site: StateSite): Promise<Plan> {
  const { name, settings } = a;
  if (settings.has('addr')) {
    site.warn("'addr' is an old name for 'hwaddr'.");
    settings.set('hwaddr', settings.get('hwaddr') ?? settings.get('addr') ?? null).delete('addr');
  }
  const config = await compare(ctx, site, 'interface', [name, a.type, a.enabled], settings);
  const hasBondFile = a.type === 'bond' && (await hasOwnFunction(ctx, 'ip.get_bond'));
  const bond = hasBondFile ? await compare(ctx, site, 'bond', [name], settings) : undefined;
  const changed = bond ?? config;
  const unapplied = new Unapplied(ctx, `interface ${name}`);
  const turn = await planSwitch(ctx, a, changed !== undefined, unapplied.isNoted);
  const upToDate = `Interface ${name} is up to date.`;
  if (!changed && !turn) return settled(upToDate);
  const subject = `${bond ? 'Bond interface' : 'Interface'} ${name}`;
  const would = changed ? prediction(`${subject} is`, changed) : `${subject} is set to be ${turn?.would}.`;
  return pending(would, dict(), async () => {
    const changes = dict();
    const change = async (): Promise<void> => {
      await config?.write().then(() => changes.set('interface', config.diff ?? 'Added network interface.'));
      await bond?.write().then(() => changes.set('bond', bond.diff ?? `Added bond ${name}.`));
      await turn?.make().then(() => changes.set('status', `Interface ${name} ${turn.status}`));
    };
    const reason = await whyFailed(() => (turn ? unapplied.during(change) : change()));
    if (reason !== undefined) return failed(reason, changes);
    if (turn) await ctx.call('saltutil.refresh_grains');
    return succeeded(changed ? `${subject} ${changed.diff ? 'updated' : 'added'}.` : upToDate, changes);
  });
}

/** Writes the config, and restarts the network to apply it. With no change, only a restart that failed is tried again. */
function planRestart(
  ctx: Context,
  settings: Dict,
  change: Difference | undefined,
  said: { subject: string; did: string; changes: Dict },
): Plan {
  const [{ subject }, unapplied] = [said, new Unapplied(ctx, said.subject)];
  if (!change && !unapplied.isNoted) return settled(`${subject} are up to date.`);
  const would = change
    ? prediction(`${subject} are`, change)
    : `${subject} are set to be applied, as that failed before.`;
  return pending(would, dict(), async () => {
    await change?.write();
    const reason = await whyFailed(() =>
      unapplied.during(() => perform(ctx, 'ip.apply_network_settings', [], settings)),
    );
    if (reason !== undefined)
      return failed(`The settings were written, but not applied: ${reason}`, change ? said.changes : dict());
    return change ? succeeded(said.did, said.changes) : succeeded(`${subject} applied.`, dict({ status: 'applied' }));
  });
}

export const states: StateTable = {
  managed: defineState({
    summary: 'Make sure that an interface has this config, and is up or down. A change restarts it.',
    params: managedParams,
    plan: planInterface,
  }),
  routes: defineState({
    summary:
      'Make sure that an interface has these routes. A change restarts the network, unless `require_reboot` is set.',
    params: {
      name: iface,
      test,
      settings: p.extra('`routes`, a list of `name`, `ipaddr`, `netmask`, `gateway` and `metric`'),
    },
    plan: async ({ name, settings }, ctx, site) => {
      const [change, subject] = [await compare(ctx, site, 'routes', [name], settings), `Interface ${name} routes`];
      const changes = dict({ network_routes: change?.diff ?? `Added interface ${name} routes.` });
      return planRestart(ctx, settings, change, {
        subject,
        did: `${subject} ${change?.diff ? 'updated' : 'added'}.`,
        changes,
      });
    },
  }),
  system: defineState({
    summary:
      "Make sure of the whole machine's network settings. A change restarts the network, unless `require_reboot` is set.",
    params: {
      name: p.str('A name for the state'),
      test,
      settings: p.extra('The settings, such as `enabled`, `hostname` and `apply_hostname`'),
    },
    plan: async ({ settings }, ctx, site) => {
      const [change, subject] = [await compare(ctx, site, 'network_settings', [], settings), 'Global network settings'];
      const did = `${subject} are up to date.`;
      const changes = dict({ network_settings: change?.diff ?? 'Added global network settings.' });
      return planRestart(ctx, settings, change, { subject, did, changes });
    },
  }),
};
