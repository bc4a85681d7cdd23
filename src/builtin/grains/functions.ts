import { defineFunction, type FunctionTable, runningIn } from '../../plugin/function.js';
import { delimiter, fallback, keyPath, lookUp } from '../../plugin/key-path.js';
import { p } from '../../plugin/params.js';
import { compare } from '../../value/compare.js';
import { traverse } from '../../value/lookup.js';
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';
import { filterBy, filterParams, lookupTable } from '../match/filter-by.js';
import { writingFunctions } from './write.js';

const sanitize = p.bool("Hide the machine's names and serial number").default(false);

const SANITIZED: ReadonlyMap<Value, string> = new Map([
  ['domain', 'DOMAINNAME'],
  ['fqdn', 'MINION.DOMAINNAME'],
  ['id', 'MINION.DOMAINNAME'],
  ['host', 'MINION'],
  ['localhost', 'MINION'],
  ['nodename', 'MINION'],
]);

function shown(grains: Dict, hide: boolean): Dict {
  const sanitized = (name: Value, value: Value): Value => {
    if (name !== 'serialnumber') return SANITIZED.get(name) ?? value;
    const serial = str(value);
    return serial.slice(0, Math.floor(serial.length * 0.75)).padEnd(serial.length, 'X');
  };
  return new Dict(hide ? Array.from(grains, ([name, value]) => [name, sanitized(name, value)]) : grains);
}

const get = defineFunction({
  summary: 'Read one grain.',
  params: { key: keyPath, default: fallback, delimiter, ordered: p.bool('Order is always kept').default(true) },
  examples: ["salt '*' grains.get ip4_interfaces:eth0"],
  run: (a, ctx) => lookUp(ctx.grains, a.key, a),
});

export const functions: FunctionTable = runningIn('daemon', {
  get,
  fetch: get,
  has_value: defineFunction({
    summary: 'Say whether a grain exists.',
    params: { key: keyPath },
    run: (a, ctx) => traverse(ctx.grains, a.key) !== undefined,
  }),
  equals: defineFunction({
    summary: 'Say whether a grain prints the same as a value.',
    params: { key: keyPath, value: p.any('The value') },
    run: (a, ctx) => str(a.value) === str(lookUp(ctx.grains, a.key, { default: '' })),
  }),
  item: defineFunction({
    summary: 'Read several grains.',
    params: { args: p.rest('Their names or paths'), default: fallback, delimiter, sanitize },
    examples: ["salt '*' grains.item os osrelease"],
    run: (a, ctx) => shown(new Dict(a.args.map((key) => [key, lookUp(ctx.grains, key, a)])), a.sanitize),
  }),
  items: defineFunction({
    summary: 'Read all grains.',
    params: { sanitize },
    run: (a, ctx) => shown(ctx.grains, a.sanitize),
  }),
  ls: defineFunction({
    summary: "List the grains' names.",
    params: {},
    run: (_, ctx) => [...ctx.grains.keys()].sort((a, b) => compare(str(a), str(b))),
  }),
  filter_by: defineFunction({
    summary: 'Choose an entry of a table by the value of a grain.',
    params: { lookup_dict: lookupTable, grain: p.any('The grain to go by').default('os_family'), ...filterParams },
    examples: ["salt '*' grains.filter_by '{Debian: apache2, RedHat: httpd}'"],
    run: (a, ctx) => filterBy(a.lookup_dict, traverse(ctx.grains, a.grain), a),
  }),
  ...writingFunctions,
});
