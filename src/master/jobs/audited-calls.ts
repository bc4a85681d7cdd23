import { parseWireArgs, splitKeyword } from '../../plugin/wire-args.js';
import { repr, str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { callsOf, type PublishedCall } from './calls.js';

const HIDDEN = 'REDACTED';
const LONGEST_TEXT = 4096;
const MOST_ITEMS = 100;
const DEEPEST = 4;
/** Keywords and keys whose values are secrets, or are data that often holds them. */
const SECRET_NAME = /pass|secret|token|credential|priv|(?:^|[_.-])key$|^(?:pillar|env|stdin|contents|text|data)$/i;
/** Functions that take a secret by its position. Their first argument says whose it is. */
const TAKES_SECRET =
  /passw|chpass|secret|^(?:sdb\.set|cp\.recv|file\.write|vault\.|gpg\.)|\.(?:user_(?:create|update|exists)|(?:add|create)_user|useradd|verify|login)/;

/** Returns a published job as the audit log has it. */
export function auditedJob(load: Dict, minions: readonly string[]): Dict {
  return dict({
    jid: load.get('jid'),
    calls: callsOf(load).map(auditedCall),
    tgt: bounded(load.get('tgt') ?? null),
    tgt_type: load.get('tgt_type'),
    minion_count: minions.length,
    minions: minions.length <= MOST_ITEMS ? [...minions] : undefined,
  });
}

/** Returns a call as the audit log has it: bounded, and without the arguments that are known to be secrets. */
export function auditedCall({ fun, arg }: PublishedCall): Dict {
  const { args, kwargs } = parseWireArgs(arg);
  const shown = TAKES_SECRET.test(fun) ? args.map((value, at) => (at === 0 ? value : HIDDEN)) : args;
  return dict({ fun: bounded(fun), args: bounded([...shown]), kwargs: bounded(kwargs) });
}

/** Returns a value that JSON can hold, and that says where it was cut. */
function bounded(value: Value, room: { left: number } = { left: LONGEST_TEXT }, depth = 0): Value {
  if (value === null || typeof value === 'boolean' || typeof value === 'number') return value;
  if (value instanceof Uint8Array) return `<${value.length} bytes>`;
  const items: Value[] | undefined = value instanceof Dict ? [...value.keys()] : sequenceOf(value)?.slice();
  if (!items) return cut(typeof value === 'string' ? value : repr(value), room);
  if (depth >= DEEPEST || room.left <= 0) return `<${items.length} items>`;
  const more = items.length > MOST_ITEMS ? [`<${items.splice(MOST_ITEMS).length} more>`] : [];
  room.left -= items.length;
  if (!(value instanceof Dict)) return [...items.map((item) => bounded(item, room, depth + 1)), ...more];
  const entries = items.map((key): [Value, Value] => [
    cut(str(key), { left: MOST_ITEMS }),
    SECRET_NAME.test(str(key)) ? HIDDEN : bounded(value.get(key) ?? null, room, depth + 1),
  ]);
  return new Dict([...entries, ...more.map((note): [Value, Value] => [note, null])]);
}

function cut(text: string, room: { left: number }): string {
  // Salt's clients may send a keyword as the text `name=value`.
  const [name] = splitKeyword(text) ?? [];
  const shown = name && SECRET_NAME.test(name) ? `${name}=${HIDDEN}` : text;
  const kept = shown.slice(0, Math.max(0, room.left));
  room.left -= kept.length;
  return kept.length < shown.length ? `${kept}<${shown.length - kept.length} more>` : kept;
}
