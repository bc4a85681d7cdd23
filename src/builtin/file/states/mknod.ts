import type { Stats } from 'node:fs';
import type { Context } from '../../../plugin/context.js';
import { type Args, p } from '../../../plugin/params.js';
import {
  defineState,
  impossible,
  pending,
  type Report,
  type StateSpec,
  settled,
  succeeded,
} from '../../../plugin/state.js';
import { runTool } from '../../../system/command/tool.js';
import { fileParam } from '../../../system/files/arguments.js';
import { lstatOf, statOf } from '../../../system/files/inspect.js';
import { followLinks, parentOf } from '../../../system/files/paths.js';
import { makeFolders, Permissions } from '../../../system/files/permissions.js';
import { Dict, dict } from '../../../value/value.js';
import { kindLetter } from '../operations/find.js';
import { ownerParams } from './shared-params.js';

/** Salt's words for each kind of special file, by the letter that mknod has for it. */
const NODE_KINDS = { c: 'Character device', b: 'Block device', p: 'Fifo pipe' } as const;

export const nodeParams = {
  name: fileParam.absolutePath('The path'),
  ntype: p.oneOf('A character device, a block device or a named pipe', ['c', 'b', 'p']),
  major: p.int("A device's major number").default(0),
  minor: p.int("A device's minor number").default(0),
  ...ownerParams,
  mode: fileParam.mode('The mode', '0600'),
};

/** The kernel keeps 12 bits of major number between the low 8 and the high 12 of the minor. */
export function deviceNumbers({ rdev }: Stats): [major: number, minor: number] {
  return [(rdev >>> 8) & 0xfff, (rdev & 0xff) | ((rdev >>> 12) & 0xfff00)];
}

/** Makes a special file and its missing parents. Nobody else can open it until it has its owner and mode. */
export async function makeNode(ctx: Context, node: Args<typeof nodeParams>, permissions: Permissions): Promise<Report> {
  const { name, ntype, major, minor } = node;
  permissions.access();
  makeFolders(parentOf(name), permissions.withMode(null));
  await runTool(ctx, ['mknod', '-m', '600', name, ntype, ...(ntype === 'p' ? [] : [major, minor].map(String))]);
  permissions.enforce(name);
  return succeeded('', dict({ new: `${NODE_KINDS[ntype]} ${name} created.` }));
}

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
