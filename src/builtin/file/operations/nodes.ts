import type { Stats } from 'node:fs';
import type { Context } from '../../../plugin/context.js';
import { p } from '../../../plugin/params.js';
import { type Report, succeeded } from '../../../plugin/state.js';
import { runTool } from '../../../system/command/tool.js';
import { fileParam } from '../../../system/files/arguments.js';
import { parentOf } from '../../../system/files/paths.js';
import { makeFolders, type Permissions } from '../../../system/files/permissions.js';
import { dict } from '../../../value/value.js';

/** Salt's words for each kind of special file, by the letter that mknod has for it. */
export const NODE_KINDS = { c: 'Character device', b: 'Block device', p: 'Fifo pipe' } as const;

export const nodeParams = {
  name: fileParam.absolutePath('The path'),
  ntype: p.oneOf('A character device, a block device or a named pipe', ['c', 'b', 'p']),
  major: p.int("A device's major number").default(0),
  minor: p.int("A device's minor number").default(0),
  user: fileParam.account('The owner'),
  group: fileParam.account('The group'),
  mode: fileParam.mode('The mode', '0600'),
};

export interface SpecialFile {
  readonly name: string;
  readonly ntype: keyof typeof NODE_KINDS;
  readonly major: number;
  readonly minor: number;
}

/** The kernel keeps 12 bits of major number between the low 8 and the high 12 of the minor. */
export function deviceNumbers({ rdev }: Stats): [major: number, minor: number] {
  return [(rdev >>> 8) & 0xfff, (rdev & 0xff) | ((rdev >>> 12) & 0xfff00)];
}

/** Makes a special file and its missing parents. Nobody else can open it until it has its owner and mode. */
export async function makeNode(ctx: Context, node: SpecialFile, permissions: Permissions): Promise<Report> {
  const { name, ntype, major, minor } = node;
  permissions.access();
  makeFolders(parentOf(name), permissions.withMode(null));
  await runTool(ctx, ['mknod', '-m', '600', name, ntype, ...(ntype === 'p' ? [] : [major, minor].map(String))]);
  permissions.enforce(name);
  return succeeded('', dict({ new: `${NODE_KINDS[ntype]} ${name} created.` }));
}
