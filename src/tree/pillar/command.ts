import { CommandError } from '../../core/errors.js';
import { runProgram } from '../../core/process.js';
import { splitWords } from '../../core/shell-words.js';
import { decodeSource, escapeControls } from '../../core/text.js';
import { loadYaml } from '../../languages/yaml/load.js';
import type { Context } from '../../plugin/context.js';
import { parseJson } from '../../value/json.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';

/**
 * An ID that means nothing to a shell and is no option. Quoting would not do, since a command such as
 * `ssh host lookup %s` hands its words to a second shell.
 */
const PLAIN_ID = /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.@:+-]*$/u;
const LONGEST_ERROR_TEXT = 1000;
const OUTPUT = "the command's output";

/** The pillar that a command prints. As in Salt, `cmd_yaml` runs it in a shell and `cmd_json` does not. */
export async function commandPillar({ opts, signal }: Context, kind: string, settings: Value): Promise<Dict> {
  const [id, template] = [opts.get('id'), commandOf(settings)];
  if (template.includes('%s') && !PLAIN_ID.test(id)) {
    throw new CommandError("this minion's ID is not safe to put in place of %s. Have the command read $SALT_MINION_ID");
  }
  const command = template.replaceAll('%s', id);
  const result = await runProgram(kind === 'cmd_yaml' ? ['/bin/sh', '-c', command] : splitWords(command), {
    env: { ...process.env, SALT_MINION_ID: id },
    timeoutMs: opts.get('pillar_render_timeout') * 1000,
    signal,
  });
  if (result.timedOut) throw new CommandError("the command took too long ('pillar_render_timeout')");
  if (result.truncated) throw new CommandError('the command printed too much');
  if (result.retcode !== 0) {
    const errorText = escapeControls(result.stderr.toString().trim().slice(-LONGEST_ERROR_TEXT));
    throw new CommandError(`the command exited with status ${result.retcode}${errorText && `: ${errorText}`}`);
  }
  const text = decodeSource(result.stdout, OUTPUT);
  const data = text.trim() === '' ? null : (kind === 'cmd_yaml' ? loadYaml : parseJson)(text, OUTPUT);
  if (data !== null && !(data instanceof Dict)) throw new CommandError(`${OUTPUT} is not a mapping`);
  return data ?? new Dict();
}

function commandOf(settings: Value): string {
  const given = settings instanceof Dict && settings.size === 1 ? [settings.get('command')] : sequenceOf(settings);
  const [command, ...surplus] = given ?? [settings];
  if (typeof command !== 'string' || surplus.length > 0) throw new CommandError('its setting must be one command');
  return command;
}
