// What can be done to a network, and the functions that do it.
import { ArgumentError } from '../../core/errors.js';
import type { FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import { connect, disconnect, ENDPOINT } from './endpoints.js';
import { clientTimeout, dockerFunction, type Engine, itemsOf, pathOf, textAt, undefinedIfAbsent } from './engine.js';
import {
  checkAddresses,
  fieldsOf,
  flag,
  items,
  labels,
  mapping,
  nameList,
  nestedFields,
  type OptionTable,
  optionParams,
  text,
  textPairs,
  translationParams,
} from './options.js';

const POOL: OptionTable = {
  subnet: ['Subnet', text],
  iprange: ['IPRange', text, 'ip_range'],
  gateway: ['Gateway', text],
  aux_addresses: ['AuxiliaryAddresses', textPairs, 'aux_address'],
};

const IPAM: OptionTable = {
  ipam_driver: ['Driver', text],
  ipam_opts: ['Options', textPairs],
  ipam_pools: ['Config', (value) => items(value).map((pool) => nestedFields(POOL, pool))],
};

const NETWORK: OptionTable = {
  driver: ['Driver', text],
  options: ['Options', textPairs, 'driver_opts', 'driver_opt'],
  check_duplicate: ['CheckDuplicate', flag],
  internal: ['Internal', flag],
  labels: ['Labels', labels],
  enable_ipv6: ['EnableIPv6', flag, 'ipv6'],
  attachable: ['Attachable', flag],
  scope: ['Scope', text],
  ingress: ['Ingress', flag],
  ipam: ['IPAM', mapping],
};

export const networkParams = {
  name: p.str("The network's name"),
  ...translationParams,
  client_timeout: clientTimeout,
  ...optionParams({ ...NETWORK, ...IPAM, ...POOL }),
};

/** The body of the request that creates the network. */
export function networkSpec(args: Readonly<Record<string, unknown>> & { readonly name: string }): Dict {
  const [spec, ipam, pool] = [fieldsOf(NETWORK, args), fieldsOf(IPAM, args), fieldsOf(POOL, args)];
  if (spec.has('IPAM') && ipam.size + pool.size > 0) {
    throw new ArgumentError("Cannot mix the 'ipam' argument with any of the IPAM config arguments.");
  }
  const pools = [...(pool.size > 0 ? [pool] : []), ...itemsOf(ipam.get('Config'))];
  for (const each of pools) {
    if (!textAt(each, 'Subnet')) throw new ArgumentError('A subnet is required in each IPAM pool');
    if (!args.validate_ip_addrs) continue;
    for (const [name, [field]] of Object.entries(POOL)) {
      const value = mappingOf(each).get(field) ?? '';
      const addresses = (value instanceof Dict ? [...value.values()] : [value]).map(text);
      const bare = addresses.map((address) => address.replace(/\/\d+$/, ''));
      checkAddresses(name, bare);
    }
  }
  const addressing = dict({ Driver: 'default' }).update(ipam).set('Config', pools);
  return dict({ Name: args.name, CheckDuplicate: true, IPAM: addressing }).update(spec);
}

export async function inspectNetwork(engine: Engine, name: string): Promise<Dict> {
  return engine.get(pathOf('networks', name));
}

export function createNetwork(engine: Engine, spec: Dict): Promise<Dict> {
  return engine.post('/networks/create', { body: spec });
}

export async function removeNetwork(engine: Engine, name: string): Promise<boolean> {
  await engine.json('DELETE', pathOf('networks', name));
  return true;
}

/** The running containers of an inspected network, by name. */
function connected(network: Dict): Dict {
  return new Dict(
    Array.from(mappingOf(network.get('Containers')), ([id, entry]): [Value, Value] => [
      textAt(entry, 'Name'),
      new Dict([...mappingOf(entry)].filter(([key]) => key !== 'Name')).set('Id', id),
    ]),
  );
}

const network = p.str("The network's name or ID");
const container = p.str("The container's name or ID");

export const networkFunctions: FunctionTable = {
  networks: dockerFunction(
    'Describe the networks.',
    { names: nameList('Only those whose names contain one of these'), ids: nameList('Only those with these IDs') },
    async (engine, a) => {
      const found = await engine.list('/networks', {
        filters: dict({ name: a.names ?? undefined, id: a.ids ?? undefined }),
      });
      for (const each of found) {
        const containers = (await inspectNetwork(engine, textAt(each, 'Id')).catch(undefinedIfAbsent))?.get(
          'Containers',
        );
        if (containers && truthy(containers)) each.set('Containers', containers);
      }
      return found;
    },
  ),
  inspect_network: dockerFunction('Describe a network.', { network_id: network }, (engine, a) =>
    inspectNetwork(engine, a.network_id),
  ),
  create_network: dockerFunction('Create a network.', networkParams, (engine, a) =>
    createNetwork(engine, networkSpec(a)),
  ),
  remove_network: dockerFunction('Remove a network.', { network_id: network }, (engine, a) =>
    removeNetwork(engine, a.network_id),
  ),
  connected: dockerFunction(
    'List the running containers of a network.',
    { name: network, verbose: p.bool('Give their addresses too').default(false) },
    async (engine, a) => {
      const found = connected(await inspectNetwork(engine, a.name));
      return a.verbose ? found : [...found.keys()];
    },
  ),
  connect_container_to_network: dockerFunction(
    'Put a container on a network.',
    { container, net_id: network, ...optionParams(ENDPOINT) },
    async (engine, a) => {
      await connect(engine, a.container, a.net_id, fieldsOf(ENDPOINT, a));
      return true;
    },
  ),
  disconnect_container_from_network: dockerFunction(
    'Take a container off a network.',
    { container, network_id: network },
    async (engine, a) => {
      await disconnect(engine, a.container, a.network_id);
      return true;
    },
  ),
};
