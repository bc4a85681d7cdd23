// A container's places on networks, which the engine calls endpoints.
import { Param } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { equal } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import { type Engine, itemsOf, pathOf, textAt, valueAt } from './engine.js';
import { colonPairs, nestedFields, type OptionTable, pairs, section, strings, text, textPairs } from './options.js';

/** Endpoints in the engine's form, by the name of their network. */
export type Endpoints = ReadonlyMap<string, Dict>;

export const ENDPOINT: OptionTable = {
  aliases: ['Aliases', strings],
  links: ['Links', colonPairs],
  ipv4_address: ['IPAMConfig.IPv4Address', text],
  ipv6_address: ['IPAMConfig.IPv6Address', text],
  link_local_ips: ['IPAMConfig.LinkLocalIPs', strings],
  driver_opt: ['DriverOpts', textPairs],
};

const ASSIGNED_ADDRESSES = ['IPAddress', 'Gateway', 'GlobalIPv6Address', 'IPv6Gateway'];

export const networksParam: Param<Endpoints | null> = new Param(
  'The networks to be on, each perhaps with `aliases`, `links`, `ipv4_address`, `ipv6_address` and `link_local_ips`',
  'list',
  (value) => new Map(Array.from(pairs(value, '=', null), ([name, set]) => [text(name), nestedFields(ENDPOINT, set)])),
).optional();

export async function connect(engine: Engine, container: string, network: string, endpoint: Dict): Promise<void> {
  const body = dict({ Container: container, EndpointConfig: endpoint });
  await engine.post(pathOf('networks', network, 'connect'), { body });
}

export async function disconnect(engine: Engine, container: string, network: string): Promise<void> {
  await engine.post(pathOf('networks', network, 'disconnect'), { body: dict({ Container: container }) });
}

/** The endpoints of an inspected container, without the aliases that the engine adds. */
export function endpointsOf(container: Dict): Endpoints {
  const added = [textAt(container, 'Id').slice(0, 12), textAt(container, 'Config', 'Hostname')];
  return new Map(
    Array.from(mappingOf(valueAt(container, 'NetworkSettings', 'Networks')), ([name, endpoint]) => {
      const aliases = strings(valueAt(endpoint, 'Aliases')).filter((alias) => !added.includes(alias));
      return [str(name), new Dict(mappingOf(endpoint)).set('Aliases', aliases)];
    }),
  );
}

export function change(old: Value, now: Value): Dict {
  return dict({ old, new: now });
}

/** How two containers' endpoints differ, by network. The engine may add `hostname` to any list of aliases. */
export function endpointChanges(before: Endpoints, after: Endpoints, hostname = ''): Dict {
  const changes = new Dict();
  for (const network of new Set([...before.keys(), ...after.keys()])) {
    const [old, now] = [before.get(network), after.get(network)];
    const note = (key: string, was: Value, is: Value): void => {
      if (!equal(was, is)) section(changes, network).set(key, change(was, is));
    };
    for (const key of ['Aliases', 'Links']) {
      const list = (endpoint?: Dict): Value => {
        const names = itemsOf(endpoint?.get(key)).filter((name) => name !== hostname);
        return names.length > 0 ? names.sort() : null;
      };
      note(key, list(old), list(now));
    }
    note('IPAMConfig', fixedAddresses(old), fixedAddresses(now));
    const [was, is] = [addressing(old), addressing(now)];
    if (was === is || ![was, is].includes('automatic')) continue;
    const assigned = assignedAddresses(was === 'automatic' ? old : now);
    for (const [key, address] of assigned) {
      note(key, was === 'automatic' ? address : null, was === 'automatic' ? null : address);
    }
    if (assigned.length === 0) note('IPConfiguration', was, is);
  }
  return changes;
}

function fixedAddresses(endpoint: Dict | undefined): Value {
  const fixed = valueAt(endpoint, 'IPAMConfig');
  return truthy(fixed) ? fixed : null;
}

function addressing(endpoint: Dict | undefined): string {
  if (!endpoint) return 'not connected';
  return fixedAddresses(endpoint) ? 'static' : 'automatic';
}

function assignedAddresses(endpoint: Dict | undefined): (readonly [string, string])[] {
  return ASSIGNED_ADDRESSES.map((key) => [key, textAt(endpoint, key)] as const).filter(([, address]) => address);
}

/** A container gets its addresses when it starts. They then take the place of the word `automatic` in the changes. */
export function fillAddresses(changes: Dict, started: Endpoints): void {
  for (const [network, endpoint] of started) {
    const found = mappingOf(changes.get(network));
    if (valueAt(found, 'IPConfiguration', 'new') !== 'automatic') continue;
    for (const [key, address] of assignedAddresses(endpoint)) {
      found.set(key, change(null, address)).delete('IPConfiguration');
    }
  }
}
