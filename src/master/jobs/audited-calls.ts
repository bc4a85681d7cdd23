import { parseWireArgs, splitKeyword } from '../../plugin/wire-args.js';
import { withoutJoinTokens } from '../../protocol/crypto/join-token.js';
import { repr, str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { callsOf, type PublishedCall } from './calls.js';

const HIDDEN = 'REDACTED';
const LONGEST_TEXT = 4096;
const MOST_ITEMS = 100;
const DEEPEST = 4;
/** Keywords and keys whose values are secrets, or are data that often holds them. */
const SECRET_NAME =
  /pass|secret|token|credential|priv|authorization|cookie|(?:^|[_.:-]|api)key$|pwd?$|^(?:pillar|env|stdin|contents|text|data|chunk|instr)$/i;
/** Functions that take a secret by its position. Their first argument says whose it is. */
const TAKES_SECRET =
  /passw|chpass|secret|^(?:sdb\.set|cp\.recv|file\.write|vault\.|gpg\.)|\.(?:user_(?:create|update|exists)|(?:add|create)_user|useradd|verify|login)/;
/** Functions whose first argument is the secret, or a file's content. */
const STARTS_WITH_SECRET =
  /^(?:shadow\.gen_password|cp\.recv|(?:file|pillar)_roots\.write|hashutil\.base64_decodefile)$/;
/** Functions that take a name and then its value. */
const SETS_NAME = /^(?:grains|environ)\.(?:set|setval|append)$/;
/** Functions that call another, which one of their arguments names. */
const CALLS_ANOTHER = /^(?:salt\.(?:cmd|execute)|saltutil\.(?:cmd|cmd_iter|runner|wheel)|publish\.\w+)$/;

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
  const from = firstSecret(fun, args);
  const shown = args.map((value, at) => (at < (from ?? args.length) ? value : HIDDEN));
  // salt-cp sends `files`, and `arg` holds the arguments of a function that this one calls.
  const hides = (name: Value): boolean =>
    from !== undefined && (name === 'files' || name === 'arg' || name === 'value');
  const named = new Dict(Array.from(kwargs, ([name, value]) => [name, hides(name) ? HIDDEN : value]));
  return dict({ fun: bounded(fun), args: bounded(shown), kwargs: bounded(named) });
}

/** Returns the position from which a function's arguments are secret, if any are. */
function firstSecret(fun: string, args: readonly Value[]): number | undefined {
  if (STARTS_WITH_SECRET.test(fun)) return 0;
  if (TAKES_SECRET.test(fun) || (SETS_NAME.test(fun) && SECRET_NAME.test(str(args[0] ?? '')))) return 1;
  if (!CALLS_ANOTHER.test(fun)) return undefined;
  // The name is first, or follows a target.
  for (const [at, name] of args.slice(0, 2).entries()) {
    const inner =
      typeof name === 'string' && /^\w+\.\w+$/.test(name) && !CALLS_ANOTHER.test(name)
        ? firstSecret(name, args.slice(at + 1))
        : undefined;
    if (inner !== undefined) return at + 1 + inner;
  }
  return undefined;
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
  const shown = name && SECRET_NAME.test(name) ? `${name}=${HIDDEN}` : withoutJoinTokens(text);
  const kept = shown.slice(0, Math.max(0, room.left));
  room.left -= kept.length;
  return kept.length < shown.length ? `${kept}<${shown.length - kept.length} more>` : kept;
}
