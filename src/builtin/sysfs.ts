import { constants } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { basename, join, relative } from 'node:path';
import { ArgumentError, CommandError, messageOf } from '../core/errors.js';
import { defineFunction, type FunctionTable } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { explained, mappingOf, perform } from '../plugin/perform.js';
import { defineState, impossible, pending, type StateTable, settled, succeeded } from '../plugin/state.js';
import { isDirectory, statOf, walk } from '../system/files/inspect.js';
import { followLinks } from '../system/files/paths.js';
import { str } from '../value/repr.js';
import { Dict, dict, Float, integer, sequenceOf, type Value } from '../value/value.js';

const key = p.str('The path, with or without `/sys/` before it');
const value = p.str('The value');

/** The real path, or undefined if nothing is there. */
function locate(name: string): string | undefined {
  const path = followLinks(name.startsWith('/') ? name : `/sys/${name}`);
  if (!`${path}/`.startsWith('/sys/')) throw new ArgumentError(`${name} is not in /sys.`);
  return statOf(path) && path;
}

/** The attributes below a folder, by whether they can be read, written or both. Links are not followed. */
function attributesIn(folder: string): Record<'r' | 'w' | 'rw', string[]> {
  const found: Record<string, string[]> & ReturnType<typeof attributesIn> = { r: [], w: [], rw: [] };
  for (const { path, stats } of walk(folder)) {
    const access = (stats.mode & constants.S_IRUSR ? 'r' : '') + (stats.mode & constants.S_IWUSR ? 'w' : '');
    if (stats.isFile()) found[access]?.push(relative(folder, path));
  }
  return found;
}

/** The text is undefined if the kernel refuses to give it, as it does for many attributes of a device that is off. */
function textOf(path: string): Promise<string | undefined> {
  return readFile(path, { encoding: 'utf8', flag: constants.O_RDONLY | constants.O_NONBLOCK }).then(
    (text) => text.trim(),
    () => undefined,
  );
}

/** An attribute's value, or a folder's attributes. As in Salt, one that is missing or empty gives False. */
async function read(name: string): Promise<Value> {
  const path = locate(name);
  if (path === undefined) return false;
  if (!isDirectory(path)) {
    const text = await textOf(path);
    if (!text) return false;
    if (/^-?\d+$/.test(text)) return integer(BigInt(text));
    return /^-?\d+\.\d+$/.test(text) ? new Float(Number(text)) : text;
  }
  const [tree, { r, rw }] = [new Dict(), attributesIn(path)];
  for (const attribute of [...r, ...rw]) {
    const found = await read(join(path, attribute));
    if (found === false) continue;
    let level = tree;
    for (const folder of attribute.split('/').slice(0, -1)) {
      const below = mappingOf(level.get(folder));
      level.set(folder, below);
      level = below;
    }
    level.set(basename(attribute), found);
  }
  return tree;
}

async function write(name: string, text: string): Promise<true> {
  const path = locate(name);
  if (path === undefined) throw new CommandError(`SysFS attribute ${name} doesn't exist.`);
  await writeFile(path, `${text}\n`).catch((error: unknown) => {
    throw new CommandError(`The kernel did not take this value of ${name}: ${messageOf(error)}`);
  });
  return true;
}

export const functions: FunctionTable = {
  read: defineFunction({
    summary: "Give an attribute's value, or all those below a folder. One that is missing or empty gives False.",
    params: { key: p.any('The path, or a list of them'), root: p.str('The folder that they are in').default('') },
    examples: ["salt '*' sysfs.read class/net/eth0/mtu"],
    run: async (a) => {
      const under = (name: Value): Promise<Value> =>
        read(str(name).startsWith('/') ? str(name) : join(a.root, str(name)));
      const names = sequenceOf(a.key);
      if (!names) return under(a.key);
      const values = await Promise.all(names.map(async (name) => [name, await under(name)] as const));
      return new Dict(values.filter(([, found]) => found !== false));
    },
  }),
  write: defineFunction({
    summary: 'Change an attribute until the next boot.',
    params: { key, value },
    run: (a) => write(a.key, a.value),
  }),
  attr: defineFunction({
    summary: 'Give an attribute or, with a value, change it. For a folder, give its real path.',
    params: { key, value: value.optional() },
    run: (a) => {
      const path = locate(a.key);
      if (path !== undefined && isDirectory(path)) return path;
      return a.value === null ? read(a.key) : write(a.key, a.value);
    },
  }),
  target: defineFunction({
    summary: 'Give the real path of an attribute or folder, or False if there is none.',
    params: { key, full: p.bool('Give the whole path, and not only its last part').default(true) },
    run: (a) => {
      const path = locate(a.key);
      return path !== undefined && (a.full ? path : basename(path));
    },
  }),
  interfaces: defineFunction({
    summary: 'List the attributes below a folder by whether they can be read, written or both.',
    params: { root: key },
    run: (a) => {
      const path = locate(a.root);
      return path !== undefined && isDirectory(path) && dict(attributesIn(path));
    },
  }),
};

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that an attribute in `/sys` has this value. It lasts until the next boot.',
    params: { name: key, value, config: p.ignored('Nothing is saved for the next boot, as in Salt.') },
    plan: async (a, ctx, { chunk }) => {
      const { name } = a;
      const path = locate(name);
      if (path !== undefined && isDirectory(path)) return impossible(`${name} is not a SysFS attribute.`);
      const text = path && (await textOf(path));
      if (text === undefined) return impossible(`SysFS attribute ${name} doesn't exist.`);
      // An attribute with choices lists them all, with the current one in brackets.
      if ((/\[(.*)\]/.exec(text)?.[1] ?? text) === a.value) return settled(`SysFS attribute ${name} is already set.`);
      return pending(`SysFS attribute ${name} set to be changed.`, dict(), async () => {
        await explained(`Failed to set ${name} to ${a.value}: `, perform(ctx, 'sysfs.write', [name, a.value]));
        return succeeded(
          `Updated SysFS attribute ${name} to ${a.value}`,
          dict().set(name, chunk.get('value') ?? a.value),
        );
      });
    },
  }),
};
