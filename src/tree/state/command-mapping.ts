import { CommandError } from '../../core/errors.js';
import { runProgram } from '../../core/process.js';
import { decodeSource, escapeControls } from '../../core/text.js';
import type { Context } from '../../plugin/context.js';
import { Dict, type Value } from '../../value/value.js';

const LONGEST_ERROR_TEXT = 1000;
const OUTPUT = "the command's output";

/** The mapping that a configured command prints for the minion `opts.id`. No output is an empty mapping. */
export async function commandMapping(
  { opts, signal }: Pick<Context, 'opts' | 'signal'>,
  words: readonly string[],
  parse: (text: string, file: string) => Value,
): Promise<Dict> {
  const result = await runProgram(words, {
    env: { ...process.env, SALT_MINION_ID: opts.get('id') },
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
  const data = text.trim() === '' ? null : parse(text, OUTPUT);
  if (data !== null && !(data instanceof Dict)) throw new CommandError(`${OUTPUT} is not a mapping`);
  return data ?? new Dict();
}
