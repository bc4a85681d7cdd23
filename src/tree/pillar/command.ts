import { CommandError } from '../../core/errors.js';
import { splitWords } from '../../core/shell-words.js';
import { loadYaml } from '../../languages/yaml/load.js';
import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { parseJson } from '../../value/json.js';
import type { Dict, Value } from '../../value/value.js';
import { commandMapping } from '../state/command-mapping.js';
import { bindSettings } from './settings.js';

/**
 * An ID that means nothing to a shell and is no option. Quoting would not do, since a command such as
 * `ssh host lookup %s` hands its words to a second shell.
 */
const PLAIN_ID = /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.@:+-]*$/u;
const PARAMS = { command: p.str('The command') };

/** As in Salt, `cmd_yaml` runs its command in a shell and `cmd_json` does not. */
export function yamlCommandPillar(ctx: Context, settings: Value): Promise<Dict> {
  return commandMapping(ctx, ['/bin/sh', '-c', commandOf(ctx, settings)], loadYaml);
}

export function jsonCommandPillar(ctx: Context, settings: Value): Promise<Dict> {
  return commandMapping(ctx, splitWords(commandOf(ctx, settings)), parseJson);
}

function commandOf(ctx: Context, settings: Value): string {
  const [id, { command }] = [ctx.opts.get('id'), bindSettings(PARAMS, settings, ctx)];
  if (command.includes('%s') && !PLAIN_ID.test(id)) {
    throw new CommandError("this minion's ID is not safe to put in place of %s. Have the command read $SALT_MINION_ID");
  }
  return command.replaceAll('%s', id);
}
