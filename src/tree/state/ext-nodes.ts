import { CommandError } from '../../core/errors.js';
import { splitWords } from '../../core/shell-words.js';
import { loadYaml } from '../../languages/yaml/load.js';
import type { Context } from '../../plugin/context.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import { commandMapping } from './command-mapping.js';

/** Runs a classifier, without a shell, and with the minion's ID as its last argument. */
export async function extNodes(ctx: Pick<Context, 'opts' | 'signal'>, command: Value): Promise<Dict> {
  if (!truthy(command)) return new Dict();
  if (typeof command !== 'string') throw new CommandError('its setting must be one command');
  const id = ctx.opts.get('id');
  if (id.startsWith('-')) throw new CommandError("this minion's ID would be taken for an option of the command");
  const node = await commandMapping(ctx, [...splitWords(command), id], loadYaml);
  const classes = node.get('classes') ?? null;
  if (classes === null) return new Dict();
  const names = classes instanceof Dict ? [...classes.keys()] : sequenceOf(classes);
  if (!names) throw new CommandError("the command's 'classes' is not a list or a mapping");
  return new Dict([[str(node.get('environment') ?? 'base'), names.map(str)]]);
}
