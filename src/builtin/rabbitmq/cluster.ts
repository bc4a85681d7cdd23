import type { FunctionSpec, FunctionTable } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { defineState, type StateTable, settled } from '../../plugin/state.js';
import { flag } from '../../system/command/tool.js';
import { planObject } from '../../system/databases/objects.js';
import { dict, sequenceOf } from '../../value/value.js';
import { planCommand, Rabbit, rabbitFunction, runas, said } from './client.js';

const joinParams = {
  host: p.str('The host of a node of the cluster'),
  user: p.str("The part of that node's name before the `@`").default('rabbit'),
  ram_node: p.bool('Join as a node that keeps its tables only in memory').optional(),
};

/** The broker is started again even if the join fails. */
async function join(rabbit: Rabbit, a: Args<typeof joinParams>): Promise<string> {
  await rabbit.ctl('stop_app');
  try {
    return await rabbit.ctl('join_cluster', [`${a.user}@${a.host}`], { options: flag('--ram', a.ram_node) });
  } finally {
    await rabbit.ctl('start_app');
  }
}

async function isMember(rabbit: Rabbit, node: string): Promise<boolean> {
  const status = mappingOf(await rabbit.json('cluster_status'));
  return ['disk_nodes', 'ram_nodes'].some((kind) => sequenceOf(status.get(kind))?.includes(node));
}

function command(name: string, summary: string): FunctionSpec {
  return rabbitFunction(summary, {}, (rabbit) => rabbit.ctl(name));
}

export const clusterFunctions: FunctionTable = {
  status: command('status', 'Describe the node, as text.'),
  cluster_status: command('cluster_status', 'Describe the cluster, as text.'),
  stop_app: command('stop_app', 'Stop the broker, and leave its Erlang node running.'),
  start_app: command('start_app', 'Start the broker on its Erlang node.'),
  reset: command('reset', 'Take a stopped node out of its cluster, and erase its data.'),
  force_reset: command('force_reset', "Erase a stopped node's data, without telling its cluster."),
  join_cluster: rabbitFunction("Join a cluster, which erases this node's data.", joinParams, (rabbit, a) =>
    said('Join', join(rabbit, a)),
  ),
};

const joined = defineState({
  summary: "Make sure that this node is in a cluster with another. Joining erases this node's data.",
  params: { name: p.str('A name for the state'), ...joinParams, runas },
  plan: (a, ctx, site) => {
    const [rabbit, node] = [new Rabbit(ctx, a.runas), `${a.user}@${a.host}`];
    return planObject(site, isMember(rabbit, node), (found) =>
      found
        ? settled('Already in cluster')
        : planCommand(`Node is set to join cluster ${node}`, dict({ old: '', new: node }), () => join(rabbit, a)),
    );
  },
});

export const states: StateTable = { joined, join: { ...joined, summary: 'Another name for `joined`.' } };
