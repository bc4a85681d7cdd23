import type { Chunk } from '../../tree/state/chunk.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';

/** Shorter text is too often an ordinary word as well. */
const SHORTEST_SECRET = 6;
const LONGEST_TEXT = 1000;

/** One reason why a minion is not ready. `docs/compare.md` lists the kinds. */
export interface Finding {
  readonly kind:
    | 'argument'
    | 'template'
    | 'order'
    | 'only_salt'
    | 'only_saltpan'
    | 'unsupported'
    | 'salt_error'
    | 'saltpan_error'
    | 'not_installed'
    | 'no_answer'
    | 'more';
  readonly message: string;
  readonly at?: StatePlace;
  readonly argument?: string;
  /** What each product has. These may be secrets. */
  readonly salt?: string;
  readonly saltpan?: string;
}

export type StatePlace = Pick<Chunk, 'sls' | 'id' | 'module' | 'fun'>;

/** Without `hide`, the values are shown too. */
export function showFinding(finding: Finding, hide?: (text: string) => string): Dict {
  const { kind, message, at, argument, salt, saltpan } = finding;
  const shown = (text: string | undefined): string | null =>
    text === undefined ? null : (hide?.(text) ?? text).slice(0, LONGEST_TEXT);
  return dict({
    kind,
    sls: at?.sls ?? null,
    id: shown(at?.id),
    state: at ? `${at.module}.${at.fun}` : null,
    argument: shown(argument),
    message: shown(message),
    ...(hide || (salt ?? saltpan) === undefined ? {} : { salt: shown(salt), saltpan: shown(saltpan) }),
  });
}

/** Returns a function that puts the key of a pillar value in place of the value. */
export function pillarHider(...pillars: readonly Value[]): (text: string) => string {
  const keys = new Map<string, string>();
  const visit = (value: Value, path: readonly string[]): void => {
    const children = value instanceof Dict ? value : sequenceOf(value)?.entries();
    for (const [key, child] of children ?? []) if (key !== '_errors') visit(child, [...path, str(key)]);
    // An error may quote only one line of a key or certificate.
    for (const line of children ? [] : str(value).split('\n')) {
      if (line.trim().length >= SHORTEST_SECRET) keys.set(line.trim(), path.join(':'));
    }
  };
  for (const pillar of pillars) visit(pillar, []);
  const secrets = [...keys.keys()].sort((a, b) => b.length - a.length);
  return (text) => {
    const present = secrets.filter((secret) => text.includes(secret));
    if (present.length === 0) return text;
    const pattern = new RegExp(present.map((secret) => secret.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('|'), 'g');
    return text.replace(pattern, (secret) => `<pillar ${keys.get(secret)}>`);
  };
}

/** Both products follow an error with lines of the file, which by then may have secrets filled in. */
export function withoutExcerpt(error: string): string {
  const [before = ''] = error.split(/\n\s*---|\n\s*\|| in "</, 1);
  const lines = before.trim().split('\n');
  return (before.includes('Traceback (most recent') ? [lines[0], lines.at(-1)] : lines).join(' ').replace(/\s+/g, ' ');
}
