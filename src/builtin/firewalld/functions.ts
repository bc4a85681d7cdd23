import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { safe } from '../../system/command/tool.js';
import { Dict } from '../../value/value.js';
import { describeForward, firewallCmd, forwardText, type Item, Scope } from './client.js';

const zone = safe.word('The zone');
const zoneOrDefault = safe.word('The zone, if not the default one').optional();
const service = safe.word('The service');
const permanent = p.bool('Use the saved config, and not the running one').default(true);
const force_masquerade = p.bool('Also turn masquerading on').default(false);
const port = safe.word('The port or range, with its protocol, such as `80/tcp`');
const forward = {
  zone,
  src: safe.word('The port that is forwarded'),
  dest: p.str('The port that it goes to'),
  proto: safe.word('The protocol').default('tcp'),
  dstaddr: p.str('The address that it goes to, if not this machine').default(''),
  permanent,
};

function plain(summary: string, option: string): FunctionSpec {
  return defineFunction({ summary, params: {}, run: (_, ctx) => firewallCmd(ctx, option) });
}

function names(summary: string, kind: Parameters<Scope['names']>[0]): FunctionSpec {
  return defineFunction({ summary, params: { permanent }, run: (a, ctx) => new Scope(ctx, a).names(kind) });
}

function definition(verb: 'new' | 'delete', kind: 'zone' | 'service'): FunctionSpec {
  const key = kind === 'zone' ? 'zone' : 'name';
  return defineFunction({
    summary: `${verb === 'new' ? 'Add' : 'Remove'} a ${kind}.`,
    params: {
      [key]: kind === 'zone' ? zone : service,
      restart: p.bool('Reload the firewall afterwards').default(true),
    },
    run: async (a, ctx) => {
      const output = await firewallCmd(ctx, '--permanent', `--${verb}-${kind}=${a[key]}`);
      return a.restart ? firewallCmd(ctx, '--reload') : output;
    },
  });
}

/** The functions that list, add and remove one kind of a zone's items. `key` is Salt's name for the item's argument. */
function zoneItems(item: Item, key: string, [list, add, remove]: readonly [string, string, string]): FunctionTable {
  const noun = item.replace('-', ' ');
  const change = (verb: 'add' | 'remove', summary: string): FunctionSpec =>
    defineFunction({
      summary,
      params: { zone, [key]: safe.line(`The ${noun}`), permanent },
      run: (a, ctx) => new Scope(ctx, a).change(verb, item, String(a[key])),
    });
  return {
    [list]: defineFunction({
      summary: `List a zone's ${noun}s.`,
      params: { zone, permanent },
      run: (a, ctx) => new Scope(ctx, a).list(item),
    }),
    [add]: change('add', `Add one to a zone's ${noun}s.`),
    [remove]: change('remove', `Remove one of a zone's ${noun}s.`),
  };
}

function serviceItems(item: 'port' | 'protocol'): FunctionTable {
  const change = (verb: 'add' | 'remove', summary: string): FunctionSpec =>
    defineFunction({
      summary,
      params: { service, [item]: item === 'port' ? port : safe.word('The protocol') },
      run: (a, ctx) => new Scope(ctx, { service: a.service, permanent: true }).change(verb, item, String(a[item])),
    });
  return {
    [`get_service_${item}s`]: defineFunction({
      summary: `List a service's ${item}s.`,
      params: { service },
      run: (a, ctx) => new Scope(ctx, { ...a, permanent: true }).list(item),
    }),
    [`add_service_${item}`]: change('add', `Add a ${item} to a service.`),
    [`remove_service_${item}`]: change('remove', `Remove a ${item} from a service.`),
  };
}

function zoneService(verb: 'add' | 'remove', summary: string): FunctionSpec {
  return defineFunction({
    summary,
    params: { service, zone: zoneOrDefault, permanent },
    run: (a, ctx) => new Scope(ctx, { zone: a.zone, permanent: a.permanent }).change(verb, 'service', a.service),
  });
}

function aboutZone(summary: string, ask: (scope: Scope) => Promise<string | string[] | boolean | Dict>): FunctionSpec {
  return defineFunction({
    summary,
    params: { zone: zoneOrDefault, permanent },
    run: (a, ctx) => ask(new Scope(ctx, a)),
  });
}

async function addItem(scope: Scope, masquerade: boolean, item: Item, value: string): Promise<string> {
  if (masquerade) await scope.run('--add-masquerade');
  return scope.change('add', item, value);
}

/** Each field of a zone is a list: the text after its name, and then the lines that are indented under it. */
function parseZones(listing: string): Dict {
  const zones = new Dict();
  let [fields, values] = [new Dict(), [] as string[]];
  for (const line of listing.split('\n').filter((each) => each.trim())) {
    const [, field, text = ''] = /^ +([^:]+):(.*)/.exec(line) ?? [];
    if (line.startsWith('\t')) values.push(line.trim());
    else if (field) {
      values = [text.trim()];
      fields.set(field, values);
    } else {
      fields = new Dict();
      zones.set(line.trim(), fields);
    }
  }
  return zones;
}

export const functions: FunctionTable = {
  version: plain("Give firewalld's version.", '--version'),
  reload_rules: plain('Make the saved config the running one.', '--reload'),
  make_permanent: plain('Save the running config.', '--runtime-to-permanent'),
  default_zone: plain('Name the default zone.', '--get-default-zone'),
  set_default_zone: defineFunction({
    summary: 'Set the default zone.',
    params: { zone },
    run: (a, ctx) => firewallCmd(ctx, `--set-default-zone=${a.zone}`),
  }),
  get_zones: names('List the zones.', 'zones'),
  get_services: names('List the services that are defined.', 'services'),
  get_icmp_types: names('List the types of ICMP.', 'icmptypes'),
  list_zones: defineFunction({
    summary: 'Describe every zone.',
    params: { permanent },
    run: (a, ctx) => new Scope(ctx, a).run('--list-all-zones').then(parseZones),
  }),
  list_all: aboutZone('Describe a zone.', (scope) => scope.run('--list-all').then(parseZones)),
  new_zone: definition('new', 'zone'),
  delete_zone: definition('delete', 'zone'),
  new_service: definition('new', 'service'),
  delete_service: definition('delete', 'service'),
  ...serviceItems('port'),
  ...serviceItems('protocol'),
  list_services: aboutZone("List a zone's services.", (scope) => scope.list('service')),
  add_service: zoneService('add', 'Allow a service in a zone.'),
  remove_service: zoneService('remove', 'Stop allowing a service in a zone.'),
  get_masquerade: aboutZone('Say whether a zone masquerades.', (scope) => scope.masquerades()),
  add_masquerade: aboutZone("Turn a zone's masquerading on.", (scope) => scope.run('--add-masquerade')),
  remove_masquerade: aboutZone("Turn a zone's masquerading off.", (scope) => scope.run('--remove-masquerade')),
  ...zoneItems('icmp-block', 'icmp', ['list_icmp_block', 'block_icmp', 'allow_icmp']),
  ...zoneItems('interface', 'interface', ['get_interfaces', 'add_interface', 'remove_interface']),
  ...zoneItems('source', 'source', ['get_sources', 'add_source', 'remove_source']),
  ...zoneItems('rich-rule', 'rule', ['get_rich_rules', 'add_rich_rule', 'remove_rich_rule']),
  ...zoneItems('port', 'port', ['list_ports', 'add_port', 'remove_port']),
  add_port: defineFunction({
    summary: 'Allow a port in a zone.',
    params: { zone, port, permanent, force_masquerade },
    run: (a, ctx) => addItem(new Scope(ctx, a), a.force_masquerade, 'port', a.port),
  }),
  list_port_fwd: defineFunction({
    summary: "List a zone's forwarded ports.",
    params: { zone, permanent },
    run: async (a, ctx) => (await new Scope(ctx, a).list('forward-port')).map(describeForward),
  }),
  add_port_fwd: defineFunction({
    summary: 'Forward a port.',
    params: { ...forward, force_masquerade },
    run: (a, ctx) =>
      addItem(new Scope(ctx, a), a.force_masquerade, 'forward-port', forwardText(a.src, a.dest, a.proto, a.dstaddr)),
  }),
  remove_port_fwd: defineFunction({
    summary: 'Stop forwarding a port.',
    params: forward,
    run: (a, ctx) => new Scope(ctx, a).change('remove', 'forward-port', forwardText(a.src, a.dest, a.proto, a.dstaddr)),
  }),
};
