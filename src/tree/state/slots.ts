import type { Context } from '../../plugin/context.js';
import { traverse } from '../../value/lookup.js';
import { Dict, deepCopy, type Value } from '../../value/value.js';

const SLOT_PREFIX = '__slot__:';
/** How far inside an argument Salt looks: in a list, in a mapping, and in a mapping within a list. */
const DEEPEST_SLOT = 3;

interface Slot {
  readonly fun: string;
  readonly args: string[];
  readonly kwargs: Dict;
  /** The dotted path to take within the result. */
  readonly path: string;
  /** Text to append to the result. */
  readonly suffix: string | undefined;
}

/** A copy of a call's arguments with each `__slot__:salt:fun(...)` replaced by what the function returns now. */
export async function fillSlots(kwargs: Dict, ctx: Context): Promise<Dict> {
  const copy = deepCopy(kwargs);
  for (const [text, fill] of slotsIn(copy, DEEPEST_SLOT)) fill(await evaluate(text, ctx));
  return copy;
}

function* slotsIn(holder: Dict | Value[], depth: number): Generator<[string, (value: Value) => void]> {
  for (const [key, item] of holder instanceof Dict ? holder : holder.entries()) {
    if (typeof item === 'string' && item.startsWith(SLOT_PREFIX)) {
      yield [item, (value) => (holder instanceof Dict ? holder.set(key, value) : holder.splice(Number(key), 1, value))];
    } else if (depth > 1 && (item instanceof Dict || Array.isArray(item))) yield* slotsIn(item, depth - 1);
  }
}

async function evaluate(text: string, ctx: Context): Promise<Value> {
  const slot = parseSlot(text);
  if (!slot || !(await ctx.catalog.functions.find(slot.fun))) {
    ctx.log.warn("Malformed slot, left as text. Write it as __slot__:salt:test.arg('arg', kw='kwarg')");
    return text;
  }
  const returned = await ctx.call(slot.fun, slot.args, slot.kwargs);
  const value = slot.path === '' ? returned : (traverse(returned, slot.path, '.') ?? null);
  if (slot.suffix === undefined) return value;
  if (typeof value === 'string') return value + slot.suffix;
  ctx.log.warn(`Nothing is appended to the slot ${slot.fun}, as its result is not text.`);
  return value;
}

/** Arguments are always text: quotes are dropped, as is white space outside them. */
function parseSlot(text: string): Slot | undefined {
  const [opening, fun] = /^__slot__:salt:\s*([\w.]+)\s*\(/.exec(text) ?? [];
  if (!opening || !fun) return undefined;
  const [args, kwargs] = [[] as string[], new Dict()];
  let [word, key, depth] = [undefined as string | undefined, '', 0];
  const rest = text.slice(opening.length);
  for (const { 0: token, 2: quoted, index } of rest.matchAll(/(["'])((?:\\.|(?!\1)[^\\])*)\1|\\.|\S/gs)) {
    if (depth === 0 && token === '=') [key, word] = [word ?? '', undefined];
    else if (depth === 0 && (token === ',' || token === ')')) {
      if (key) kwargs.set(key, word ?? '');
      else if (word !== undefined) args.push(word);
      if (token === ')') return { fun, args, kwargs, ...parseTail(rest.slice(index + 1)) };
      [key, word] = ['', undefined];
    } else {
      depth += Number('([{'.includes(token)) - Number(')]}'.includes(token));
      word = (word ?? '') + (quoted?.replace(/\\(["'\\])/g, '$1') ?? token.replace(/^\\(?=.)/s, ''));
    }
  }
  return undefined;
}

function parseTail(tail: string): Pick<Slot, 'path' | 'suffix'> {
  const [path = '', ...appended] = tail.split('~');
  const suffix = appended.join('~').trim();
  return {
    path: path.trim().replace(/^\./, ''),
    suffix: appended.length > 0 ? suffix.replace(/^(["'])(.*)\1$/s, '$2') : undefined,
  };
}
