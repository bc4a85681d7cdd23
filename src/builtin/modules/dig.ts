import { lookup, Resolver } from 'node:dns/promises';
import { CommandError, errorCode } from '../../core/errors.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { IpNetwork } from '../../render/ip.js';
import type { Value } from '../../value/value.js';
import { pointerName } from './network/addresses.js';

const nameserver = p.str("The server to ask, by name or address; by default the machine's own").optional();

/** An empty list means that there is no such record, and never that DNS is down. */
async function ask(name: string, type: 'A' | 'AAAA' | 'CNAME' | 'PTR', server: string | null): Promise<string[]> {
  const resolver = new Resolver({ timeout: 5000, tries: 2 });
  if (server) resolver.setServers([server.includes(':') ? server : (await lookup(server)).address]);
  try {
    const records = (await resolver.resolve(name, type)) as string[];
    return type.startsWith('A') ? records : records.map((record) => `${record}.`);
  } catch (error) {
    if (errorCode(error) === 'ENODATA' || errorCode(error) === 'ENOTFOUND') return [];
    throw new CommandError(`The ${type} record of ${name} could not be looked up: ${errorCode(error)}`);
  }
}

function byHost(type: 'A' | 'AAAA' | 'CNAME', present: (records: string[]) => Value): FunctionSpec {
  return defineFunction({
    summary: `Look up a name's ${type} records in DNS.`,
    params: { host: p.str('The name'), nameserver },
    run: (a) => ask(a.host, type, a.nameserver).then(present),
  });
}

export const functions: FunctionTable = {
  A: byHost('A', (records) => records),
  AAAA: byHost('AAAA', (records) => records),
  CNAME: byHost('CNAME', (records) => records.join('\n')),
  PTR: defineFunction({
    summary: "Look up an address's names in DNS.",
    params: { host: p.str('The address'), nameserver },
    run: (a) => ask(pointerName(IpNetwork.of(a.host)), 'PTR', a.nameserver),
  }),
};
