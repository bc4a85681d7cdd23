import { lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { masterless } from '../../support/masterless.js';

/** A masterless minion that runs one state at a time. In text arguments, `@WORK@` stands for its work folder. */
export async function minion(setup: Parameters<typeof masterless>[0] = {}) {
  const node = await masterless(setup);
  const path = (name: string) => join(node.work, name);
  const state = async (fun: string, name: string, args: object = {}) => {
    const placed = JSON.parse(JSON.stringify(args).replaceAll('@WORK@', node.work));
    const run = await node.call('state.single', [fun], { name: path(name), ...placed });
    return Object.values(run)[0] as {
      result: boolean | null;
      comment: string;
      changes: Record<string, unknown>;
      warnings?: string[];
    };
  };
  return { ...node, path, state, read: (name: string) => readFileSync(path(name), 'latin1') };
}

/** Everything about a tree that a state could change. */
export function snapshot(root: string) {
  const names = readdirSync(root, { recursive: true, encoding: 'utf8' }).sort();
  return names.map((name) => {
    const path = join(root, name);
    const stats = lstatSync(path);
    const { mode, ino, mtimeMs, ctimeMs } = stats;
    const content = stats.isFile() ? readFileSync(path, 'latin1') : stats.isSymbolicLink() ? readlinkSync(path) : '';
    return { name, mode, ino, mtimeMs, ctimeMs, content };
  });
}
