import { SaltError } from '../../core/errors.js';
import { splitWords } from '../../core/shell-words.js';
import { failed, type Report } from '../../plugin/state.js';
import { parseJson } from '../../value/json.js';
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';

/** A stateful command says whether it changed anything, in JSON or in a last line of `name=value` pairs. */
export function interpretOutput({ result, changes }: Report): Report {
  const stdout = str(changes.get('stdout') ?? '');
  if (stdout === '') return { result, comment: str(changes.get('stderr') ?? ''), changes: new Dict() };
  const json = attempt(() => parseJson(stdout));
  if (json !== undefined && !(json instanceof Dict))
    return failed('script JSON output must be a JSON object (e.g., {})!');
  const lastBreak = stdout.trimEnd().lastIndexOf('\n');
  const said = json ?? attempt(() => parsePairs(stdout.slice(lastBreak + 1)));
  if (!said) return failed('Failed parsing script output! Stdout must be JSON or a line of name=value pairs.', changes);
  const changed = parseFlag(said.get('changed') ?? 'no');
  const comment = str(said.get('comment') ?? '');
  if (!changed) return { result, comment, changes: new Dict() };
  said.delete('comment');
  for (const [key, value] of changes) if (!said.has(key)) said.set(key, value);
  return { result, comment, changes: said.set('stdout', json ? '' : stdout.slice(0, lastBreak)) };
}

function attempt<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch (error) {
    if (error instanceof SaltError) return undefined;
    throw error;
  }
}

function parsePairs(line: string): Dict | undefined {
  const pairs = splitWords(line).map((word) => word.split('='));
  if (pairs.some((pair) => pair.length !== 2)) return undefined;
  return new Dict(pairs.map(([name = '', value = '']) => [name, value]));
}

function parseFlag(value: Value): boolean {
  if (/^(true|yes|1|false|no|0)$/i.test(str(value))) return /^[ty1]/i.test(str(value));
  throw new SaltError(`Failed parsing boolean value: ${str(value)}`);
}
