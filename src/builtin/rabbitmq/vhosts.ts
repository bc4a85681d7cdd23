import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { defineState, type StateTable, settled } from '../../plugin/state.js';
import { existence, planObject } from '../../system/databases/objects.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { planCommand, Rabbit, rabbitFunction, runas, said } from './client.js';

const vhost = p.str('The virtual host');
const columns = { runas, args: p.rest('The columns; by default `name` and `messages`') };

async function list(rabbit: Rabbit): Promise<Value[]> {
  return [...(await rabbit.list('name', 'list_vhosts')).keys()];
}

async function exists(rabbit: Rabbit, name: string): Promise<boolean> {
  return (await list(rabbit)).includes(name);
}

async function queues(rabbit: Rabbit, host: string, wanted: readonly Value[]): Promise<Dict> {
  const output = await rabbit.ctl('list_queues', p.strings('').coerce([...wanted]), {
    options: ['--silent', `--vhost=${host}`],
  });
  const rows = output
    .split('\n')
    .filter(Boolean)
    .map((line) => line.split('\t'));
  return new Dict(rows.map(([first = '', ...rest]) => [first, rest.length > 0 ? rest : '']));
}

export const vhostFunctions: FunctionTable = {
  list_vhosts: rabbitFunction('List the virtual hosts.', {}, list),
  vhost_exists: rabbitFunction('Say whether a virtual host exists.', { name: vhost }, (rabbit, a, ctx) =>
    existence(ctx, exists(rabbit, a.name)),
  ),
  add_vhost: rabbitFunction('Add a virtual host.', { vhost }, (rabbit, a) =>
    said('Added', rabbit.ctl('add_vhost', [a.vhost])),
  ),
  delete_vhost: rabbitFunction('Remove a virtual host, with its queues.', { vhost }, (rabbit, a) =>
    said('Deleted', rabbit.ctl('delete_vhost', [a.vhost])),
  ),
  list_queues: defineFunction({
    summary: 'List the queues of the virtual host `/`, by their first column.',
    params: columns,
    run: (a, ctx) => queues(new Rabbit(ctx, a.runas), '/', a.args),
  }),
  list_queues_vhost: defineFunction({
    summary: 'List the queues of a virtual host, by their first column.',
    params: { vhost, ...columns },
    run: (a, ctx) => queues(new Rabbit(ctx, a.runas), a.vhost, a.args),
  }),
};

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a virtual host exists.',
    params: { name: vhost, runas },
    plan: ({ name, runas: user }, ctx, site) => {
      const rabbit = new Rabbit(ctx, user);
      return planObject(site, exists(rabbit, name), (found) =>
        found
          ? settled(`Virtual Host '${name}' already exists.`)
          : planCommand(`Virtual Host '${name}' will be created.`, dict({ old: '', new: name }), () =>
              rabbit.ctl('add_vhost', [name]),
            ),
      );
    },
  }),
  absent: defineState({
    summary: 'Make sure that a virtual host does not exist. Its queues go with it.',
    params: { name: vhost, runas },
    plan: ({ name, runas: user }, ctx, site) => {
      const rabbit = new Rabbit(ctx, user);
      return planObject(site, exists(rabbit, name), (found) =>
        found
          ? planCommand(`Virtual Host '${name}' will be removed.`, dict({ old: name, new: '' }), () =>
              rabbit.ctl('delete_vhost', [name]),
            )
          : settled(`Virtual Host '${name}' is not present.`),
      );
    },
  }),
};
