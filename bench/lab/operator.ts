import { connectToMaster } from '../../src/client/connect.js';
import { loadConfig } from '../../src/config/load.js';
import type { Node } from '../../test/support/fleet.js';

/** The connection that `salt` would make, for programs that publish thousands of jobs. */
export async function operatorOf(master: Node) {
  return connectToMaster((await loadConfig('master', master.configDir)).opts);
}
