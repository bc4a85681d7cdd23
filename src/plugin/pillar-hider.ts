import { str } from '../value/repr.js';
import { Dict, sequenceOf, type Value } from '../value/value.js';

/** Shorter text is too often an ordinary word as well. */
const SHORTEST_SECRET = 6;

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
