import { lookup } from 'node:dns/promises';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { str } from '../../value/repr.js';
import { localFields, strftime } from '../../value/strftime.js';
import { truthy } from '../../value/value.js';
import { addressesOf, domainFunctions, nameserver, orNone } from './dig.js';

function addresses(family: 4 | 6): FunctionSpec {
  return defineFunction({
    summary: `List a name's IPv${family} addresses. Unless a server is named, /etc/hosts counts too.`,
    params: { host: p.str('The name'), nameserver },
    run: async (a) =>
      a.nameserver === null
        ? (await orNone(a.host, lookup(a.host, { family, all: true }))).map(({ address }) => address)
        : addressesOf(a.host, family, a.nameserver),
  });
}

export const functions: FunctionTable = {
  A: addresses(4),
  AAAA: addresses(6),
  ...domainFunctions,
  serial: defineFunction({
    summary: "Give a zone's serial number, as YYYYMMDDnn. It is kept in a grain.",
    params: { zone: p.str('The zone').default(''), update: p.bool('Raise the number and store it').default(false) },
    run: async (a, ctx) => {
      const grain = a.zone === '' ? 'dnsserial' : `dnsserial_${a.zone}`;
      const [stored = null, firstToday] = [ctx.grains.get(grain), strftime(localFields(new Date()), '%Y%m%d01')];
      if (!a.update) return truthy(stored) ? stored : firstToday;
      const next = String(Math.max(Number(firstToday), (Number(str(stored)) || 0) + 1));
      await ctx.call('grains.setval', [grain, next]);
      return next;
    },
  }),
};
