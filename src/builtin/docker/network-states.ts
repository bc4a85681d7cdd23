import { BlockList, isIPv6 } from 'node:net';
import { CommandError } from '../../core/errors.js';
import { type Args, p } from '../../plugin/params.js';
import { explained, mappingOf, whyFailed } from '../../plugin/perform.js';
import {
  defineState,
  failed,
  pending,
  type Report,
  type StateSite,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { planObject } from '../../system/databases/objects.js';
import { equal } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import { containerNamed, nameOf, stateOf } from './containers.js';
import { change, connect, disconnect, endpointsOf } from './endpoints.js';
import { Engine, itemsOf, textAt, undefinedIfAbsent, valueAt } from './engine.js';
import { createNetwork, inspectNetwork, networkParams, networkSpec, removeNetwork } from './networks.js';
import { nameList, section } from './options.js';

import { withoutSecrets } from './secrets.js';

const params = {
  ...networkParams,
  containers: nameList('Running containers to put on it'),
  reconnect: p.bool('Without `containers`, put those of a replaced network on the new one').default(true),
};

/** The engine also answers to the start of an ID. */
async function networkNamed(engine: Engine, name: string): Promise<Dict | undefined> {
  const found = await inspectNetwork(engine, name).catch(undefinedIfAbsent);
  return found?.get('Name') === name ? found : undefined;
}

function poolsOf(network: Dict): Dict[] {
  const pools = itemsOf(valueAt(network, 'IPAM', 'Config')).map(mappingOf);
  return pools.map((pool) => new Dict([...pool].filter(([, value]) => truthy(value))));
}

/** The engine chooses a gateway where none is given, and a pool for each kind of address that has none. */
function samePools(existing: readonly Dict[], wanted: readonly Dict[]): boolean {
  const isV6 = (pool: Dict): boolean => textAt(pool, 'Subnet').includes(':');
  const meets = (pool: Dict, goal: Dict): boolean => equal(pool, dict({ Gateway: pool.get('Gateway') }).update(goal));
  const chosen = (pool: Dict): boolean =>
    !wanted.some((goal) => isV6(goal) === isV6(pool)) && meets(pool, dict({ Subnet: pool.get('Subnet') }));
  return (
    wanted.every((goal) => existing.some((pool) => meets(pool, goal))) &&
    existing.every((pool) => chosen(pool) || wanted.some((goal) => meets(pool, goal)))
  );
}

/** The engine and its own config add options, so only those that the state names are compared. */
function networkChanges(existing: Dict, spec: Dict): Dict {
  const changes = new Dict();
  const compare = (path: string[], fallback: Value): void => {
    const [old, now] = [valueAt(existing, ...path), valueAt(spec, ...path) ?? fallback];
    if ((!truthy(old) && !truthy(now)) || equal(old, now)) return;
    const parent = path.slice(0, -1).reduce(section, changes);
    parent.update(mappingOf(withoutSecrets(dict().set(path.at(-1) ?? '', change(old, now)))));
  };
  compare(['Driver'], 'bridge');
  compare(['Scope'], valueAt(existing, 'Scope'));
  for (const field of ['EnableIPv6', 'Internal', 'Attachable', 'Ingress']) compare([field], false);
  compare(['Labels'], new Dict());
  compare(['IPAM', 'Driver'], 'default');
  compare(['IPAM', 'Options'], null);
  for (const option of mappingOf(spec.get('Options')).keys()) compare(['Options', str(option)], null);
  const [old, now] = [poolsOf(existing), poolsOf(spec)];
  if (!samePools(old, now)) section(changes, 'IPAM').set('Config', change(old, now));
  return changes;
}

/** The containers on a network. The engine's description of it leaves out those that are stopped. */
async function membersOf(engine: Engine, network: Dict): Promise<Dict[]> {
  const listed = await engine.list('/containers/json', {
    all: true,
    filters: dict({ network: [textAt(network, 'Name')] }),
  });
  const found = await Promise.all(listed.map((each) => containerNamed(engine, textAt(each, 'Id'))));
  // The engine's filter also matches the start of another network's ID.
  return found
    .filter((each) => each !== undefined)
    .filter((each) => endpointsOf(each).has(textAt(network, 'Name')))
    .sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1));
}

function append(changes: Dict, key: string, container: Dict): void {
  changes.set(key, [...itemsOf(changes.get(key)), nameOf(container)]);
}

/** Removes a network, or else puts its containers back. The changes name those that are left off it. */
async function dismantle(engine: Engine, network: Dict, members: readonly Dict[], changes: Dict): Promise<void> {
  const name = textAt(network, 'Name');
  const disconnected: Dict[] = [];
  const reason = await whyFailed(async () => {
    for (const member of members) {
      const leaving = disconnect(engine, textAt(member, 'Id'), name);
      await explained(`Failed to disconnect container '${nameOf(member)}': `, leaving);
      disconnected.push(member);
    }
    await explained('Failed to remove network: ', removeNetwork(engine, textAt(network, 'Id')));
  });
  if (reason === undefined) {
    for (const member of disconnected) append(changes, 'disconnected', member);
    return;
  }
  changes.clear();
  const errors = [reason];
  for (const member of disconnected) {
    const fault = await whyFailed(() => rejoin(engine, member, name));
    if (fault === undefined) continue;
    errors.push(`Failed to reconnect container '${nameOf(member)}': ${fault}`);
    append(changes, 'disconnected', member);
  }
  throw new CommandError(errors.join('. '));
}

function isWithin(address: string, subnet: string): boolean {
  const [[start = '', bits], range] = [subnet.split('/'), new BlockList()];
  range.addSubnet(start, Number(bits), isIPv6(start) ? 'ipv6' : 'ipv4');
  return range.check(address, isIPv6(address) ? 'ipv6' : 'ipv4');
}

/** Puts a container back as it was or, if its addresses no longer fit, with only its names. */
async function rejoin(engine: Engine, member: Dict, network: string): Promise<void> {
  const [id, old] = [textAt(member, 'Id'), endpointsOf(member).get(network)];
  const names = dict({ Aliases: old?.get('Aliases'), Links: old?.get('Links') });
  // The engine checks a stopped container's address only when it starts.
  const subnets = poolsOf(await inspectNetwork(engine, network)).map((pool) => textAt(pool, 'Subnet'));
  const fitting = [...mappingOf(valueAt(old, 'IPAMConfig'))].filter(
    ([key, address]) => key === 'LinkLocalIPs' || subnets.some((subnet) => isWithin(str(address), subnet)),
  );
  const whole = new Dict(names).set('IPAMConfig', fitting.length > 0 ? new Dict(fitting) : null);
  if (await whyFailed(() => connect(engine, id, network, whole))) await connect(engine, id, network, names);
}

async function runningAmong(engine: Engine, names: readonly string[], site: StateSite): Promise<Dict[]> {
  const found = await Promise.all(names.map((name) => containerNamed(engine, name)));
  const warn = (fault: string, test: (container?: Dict) => boolean): void => {
    const those = names.filter((_, at) => test(found[at]));
    if (those.length > 0) site.warn(`The following containers ${fault}: ${those.join(', ')}.`);
  };
  warn('do not exist', (container) => !container);
  warn('are not running', (container) => container !== undefined && stateOf(container) === 'stopped');
  return found.filter((container) => container !== undefined).filter((container) => stateOf(container) !== 'stopped');
}

async function applyPresent(
  engine: Engine,
  a: Args<typeof params>,
  { spec, replaced, joining }: { spec: Dict | undefined; replaced: Dict | undefined; joining: readonly Dict[] },
  changes: Dict,
): Promise<string[]> {
  const members = replaced ? await membersOf(engine, replaced) : [];
  const isMember = (container: Dict): boolean => members.some((member) => nameOf(member) === nameOf(container));
  const errors: string[] = [];
  const attempt = async (work: () => Promise<unknown>): Promise<boolean> => {
    const reason = await whyFailed(work);
    if (reason !== undefined) errors.push(reason);
    return reason === undefined;
  };
  if (replaced && !(await attempt(() => dismantle(engine, replaced, members, changes)))) return errors;
  if (spec) {
    const lead = `Failed to create network '${a.name}': `;
    if (await attempt(() => explained(lead, createNetwork(engine, spec))))
      changes.set(replaced ? 'recreated' : 'created', true);
    else {
      // The containers get their old network back.
      const restore = async (): Promise<void> => {
        if (replaced) await createNetwork(engine, replaced);
        for (const member of members) await rejoin(engine, member, a.name);
        changes.clear();
      };
      await attempt(restore);
      return errors;
    }
  }
  for (const container of a.containers === null && a.reconnect ? members : joining) {
    if (!(await attempt(() => rejoin(engine, container, a.name)))) continue;
    append(changes, isMember(container) ? 'reconnected' : 'connected', container);
  }
  const left = itemsOf(changes.get('disconnected')).filter(
    (name) => !itemsOf(changes.get('reconnected')).includes(name),
  );
  if (left.length > 0) changes.set('disconnected', left);
  else changes.delete('disconnected');
  return errors;
}

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a network exists as described. One that differs is replaced.',
    params,
    plan: (a, ctx, site) => {
      const [engine, spec] = [new Engine(ctx, a.client_timeout), networkSpec(a)];
      const lookup = Promise.all([networkNamed(engine, a.name), runningAmong(engine, a.containers ?? [], site)]);
      return planObject(site, lookup, (found) => {
        const [existing, listed = []] = found ?? [];
        const differences = existing ? networkChanges(existing, spec) : new Dict();
        const replaced = differences.size > 0 ? existing : undefined;
        const kept = existing !== undefined && !replaced;
        const joining = listed.filter((container) => !kept || !endpointsOf(container).has(a.name));
        const same = `Network '${a.name}' already exists, and is configured as specified`;
        if (kept && joining.length === 0) return settled(same);
        const [would, did] = replaced
          ? ['Network would be recreated with new config', `Network '${a.name}' was replaced with updated config`]
          : ['Network will be created', `Network '${a.name}' created`];
        const predicted = new Dict(replaced ? [[a.name, differences]] : []);
        if (kept) predicted.set('connected', joining.map(nameOf));
        return pending(kept ? 'Containers would be connected' : would, predicted, async (): Promise<Report> => {
          const changes = new Dict(kept ? [] : predicted);
          const errors = await applyPresent(engine, a, { spec: kept ? undefined : spec, replaced, joining }, changes);
          return errors.length > 0 ? failed(errors.join('. '), changes) : succeeded(kept ? same : did, changes);
        });
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a network does not exist. Its containers are taken off it.',
    params: { name: params.name },
    plan: ({ name }, ctx, site) => {
      const engine = new Engine(ctx);
      return planObject(site, networkNamed(engine, name), (found) => {
        if (!found) return settled(`Network '${name}' already absent`);
        return pending(`Network '${name}' will be removed`, new Dict(), async () => {
          const changes = new Dict();
          const reason = await whyFailed(async () => dismantle(engine, found, await membersOf(engine, found), changes));
          return reason
            ? failed(reason, changes)
            : succeeded(`Removed network '${name}'`, changes.set('removed', true));
        });
      });
    },
  }),
};
