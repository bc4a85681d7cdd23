import { type Args, p } from '../../../plugin/params.js';
import { fileParam } from '../../../system/files/arguments.js';
import { endingOf, linesOf, terminated } from '../../../system/files/lines.js';
import { str } from '../../../value/repr.js';
import { stripStart } from '../../../value/strings.js';
import { type Dict, typeName, type Value } from '../../../value/value.js';

export const keyValueParams = {
  separator: p.str('What stands between a key and its value').default('='),
  append_if_not_found: p.bool('Add missing keys at the end').default(false),
  prepend_if_not_found: p.bool('Add missing keys at the start').default(false),
  count: p.int('How many lines to keep for each key; the rest are removed. -1 keeps and sets them all').default(1),
  uncomment: fileParam.text('Characters to take off the start of a line to find a key that is commented out'),
  key_ignore_case: p.bool('Find keys in any case').default(false),
  value_ignore_case: p.bool('Leave a value that differs only in case').default(false),
  prune: p.bool('Remove every line that does not start with one of the keys').default(false),
};

type KeyValueArgs = Args<typeof keyValueParams>;

interface KeyValueEdit {
  readonly text: string;
  /** The diff has the form that Salt gives it for this state. */
  readonly diff: readonly string[];
  readonly modified: number;
  readonly pruned: number;
}

interface Setting {
  readonly key: string;
  readonly value: Value;
  /** How many more lines may hold the key. A negative number means any. */
  remaining: number;
  seen: boolean;
}

export function setKeyValues(text: string, wanted: Dict, a: KeyValueArgs): KeyValueEdit {
  const fold = (key: string): string => (a.key_ignore_case ? key.toLowerCase() : key);
  const settings = new Map<string, Setting>();
  for (const [key, value] of wanted)
    settings.set(fold(str(key)), { key: str(key), value, remaining: a.count, seen: false });
  const [kept, diff, pruned]: [string[], string[], string[]] = [[], [], []];
  const keyLengths = [...new Set(Array.from(settings.keys(), (key) => key.length))];
  let modified = 0;
  for (const line of linesOf(text)) {
    const bare = a.uncomment === null ? line.trimStart() : stripStart(line, a.uncomment);
    const split = bare.indexOf(a.separator);
    const setting = split === -1 ? undefined : settings.get(fold(bare.slice(0, split)));
    if (a.prune && !keyLengths.some((length) => settings.has(fold(bare).slice(0, length)))) {
      pruned.push(`- ${line}`);
      continue;
    }
    const revised = setting ? revise(line, bare, split, setting, a) : line;
    kept.push(revised);
    if (revised === line) continue;
    modified++;
    diff.push(`- ${line}`, ...(setting && revised ? [shownAddition(revised, setting.value)] : []));
  }
  const missing = [...settings.values()].filter(({ remaining, seen }) => remaining !== 0 && !seen);
  const edit = withMissing(kept.join(''), diff, missing, a);
  // Salt puts each pruned line second in the diff.
  const [first, ...rest] = edit.diff.length > 0 ? edit.diff : pruned.slice(0, 1);
  const later = pruned.slice(edit.diff.length > 0 ? 0 : 1).reverse();
  return {
    text: edit.text,
    diff: first === undefined ? [] : [first, ...later, ...rest],
    modified: modified + edit.added,
    pruned: pruned.length,
  };
}

/** What becomes of a line that holds a managed key. */
function revise(line: string, bare: string, split: number, setting: Setting, a: KeyValueArgs): string {
  const { remaining, value } = setting;
  const wasCommented = bare !== line;
  if (wasCommented && remaining <= 0) return line;
  if (remaining === 0) return '';
  setting.seen = true;
  if (remaining > 0) setting.remaining--;
  const fold = (text: string): string => (a.value_ignore_case ? text.trim().toLowerCase() : text.trim());
  const head = bare.slice(0, split + a.separator.length);
  if (!wasCommented && fold(bare.slice(head.length)) === fold(str(value))) return line;
  return head + str(value) + (endingOf(line) || '\n');
}

function shownAddition(line: string, value: Value): string {
  return typeof value === 'string' ? `+ ${line}` : `+ ${line.trimEnd()} (from ${typeName(value)} type)\n`;
}

function withMissing(
  text: string,
  diff: string[],
  missing: readonly Setting[],
  a: KeyValueArgs,
): { text: string; diff: string[]; added: number } {
  const lines = missing.map(({ key, value }) => `${key}${a.separator}${str(value)}\n`);
  const added = lines.length;
  const shown = (): string[] => lines.map((line) => `+ ${line}`);
  if (added > 0 && a.append_if_not_found) {
    return { text: terminated(text) + lines.join(''), diff: [...diff, '- <EOF>\n', ...shown(), '+ <EOF>\n'], added };
  }
  if (added === 0 || !a.prepend_if_not_found) return { text, diff, added: 0 };
  return { text: lines.reverse().join('') + text, diff: ['  <SOF>\n', ...shown(), ...diff], added };
}
