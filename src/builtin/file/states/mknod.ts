import { defineState, impossible, pending, type StateSpec, settled, succeeded } from '../../../plugin/state.js';
import { lstatOf, statOf } from '../../../system/files/inspect.js';
import { followLinks } from '../../../system/files/paths.js';
import { Permissions } from '../../../system/files/permissions.js';
import { Dict } from '../../../value/value.js';
import { kindLetter } from '../operations/find.js';
import { deviceNumbers, makeNode, NODE_KINDS, nodeParams } from '../operations/nodes.js';

export const mknod: StateSpec = defineState({
  summary: 'Keep a device file or a named pipe.',
  params: nodeParams,
  async plan(a, ctx) {
    const [kind, stats] = [NODE_KINDS[a.ntype], statOf(a.name) ?? lstatOf(a.name)];
    const subject = `${kind} ${a.name}`;
    const permissions = await Permissions.of(a.user, a.group, a.mode);
    if (!stats) return pending(`${subject} is set to be created`, new Dict(), () => makeNode(ctx, a, permissions));
    if (kindLetter(stats) !== a.ntype) {
      return impossible(`File ${a.name} exists and is not a ${kind.toLowerCase()}. Refusing to continue`);
    }
    const [major, minor] = deviceNumbers(stats);
    if (a.ntype !== 'p' && (major !== a.major || minor !== a.minor)) {
      return impossible(`${subject} exists and has a different major/minor ${major}/${minor}. Refusing to continue`);
    }
    const changes = permissions.drift(stats);
    if (changes.size === 0) return settled(`${subject} is in the correct state`);
    return pending('', changes, () => succeeded('', permissions.enforce(followLinks(a.name))));
  },
});
