import type { FunctionTable } from '../../plugin/function.js';
import { clusterFunctions } from './cluster.js';
import { pluginFunctions } from './plugins.js';
import { policyFunctions } from './policies.js';
import { upstreamFunctions } from './upstreams.js';
import { userFunctions } from './users.js';
import { vhostFunctions } from './vhosts.js';

export const functions: FunctionTable = {
  ...userFunctions,
  ...vhostFunctions,
  ...policyFunctions,
  ...pluginFunctions,
  ...upstreamFunctions,
  ...clusterFunctions,
};
