import { readlink } from 'node:fs/promises';
import { confine } from '../../core/confine.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';

const name = p.str('The name of the alternative, such as `editor`');

async function current(alternative: string): Promise<string | false> {
  const link = confine('/etc/alternatives', alternative);
  return link === undefined ? false : readlink(link).catch(() => false as const);
}

export const functions: FunctionTable = {
  show_current: defineFunction({
    summary: 'Give the program that an alternative points to, or False.',
    params: { name },
    run: (a) => current(a.name),
  }),
  check_installed: defineFunction({
    summary: 'Say whether an alternative points to this program.',
    params: { name, path: p.str('The program') },
    run: async (a) => (await current(a.name)) === a.path,
  }),
};
