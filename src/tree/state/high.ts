import { SaltError } from '../../core/errors.js';
import { Dict, type Value } from '../../value/value.js';
import { Origin } from './origin.js';

/** States cannot be run as written. Salt returns such messages as a list. */
export class CompileError extends SaltError {
  override name = 'CompileError';

  constructor(readonly messages: readonly string[]) {
    super(messages.join('\n'));
  }
}

export function throwIfAny(messages: readonly string[]): void {
  if (messages.length > 0) throw new CompileError([...new Set(messages)]);
}

/** Salt's high data, as `state.show_sls` prints it. Where each part was written is kept beside it, not in it. */
export class High {
  readonly #origins = new Map<Value, Origin>();

  constructor(readonly data: Dict = new Dict()) {}

  /** Notes where a list or mapping of `data` was written. */
  mark<Part extends Dict | Value[]>(part: Part, origin: Origin): Part {
    this.#origins.set(part, origin);
    return part;
  }

  originOf(part: Value): Origin {
    return this.#origins.get(part) ?? Origin.of();
  }

  /** Adds to `__extend__` or `__exclude__`. */
  append(key: string, items: readonly Value[]): void {
    const list = this.list(key);
    for (const item of items) list.push(item);
    this.data.set(key, list);
  }

  list(key: string): Value[] {
    const list = this.data.get(key);
    return Array.isArray(list) ? list : [];
  }
}

/** The entries of high data or of one ID's body, without those such as `__sls__`. */
export function declared(data: Dict): [Value, Value][] {
  return [...data].filter(([key]) => typeof key !== 'string' || !key.startsWith('__'));
}

/** Splits `file.managed` at its first dot. */
export function splitFunction(name: string): [module: string, fun: string | undefined] {
  const dot = name.indexOf('.');
  return dot === -1 ? [name, undefined] : [name.slice(0, dot), name.slice(dot + 1)];
}
