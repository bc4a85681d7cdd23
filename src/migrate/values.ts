import { str } from '../value/repr.js';
import { type MigrationFinding, warning } from './findings.js';
import { knownValue, type OutlineEntry, type Scalar } from './outline.js';

/** Keys whose value is octal digits, which Salt's states read back from the decimal number. */
const MODE_KEY = /mode|mask|perm/i;
const BOOLEAN_WORD = /^(?:yes|no|on|off)$/i;

export type NoteAt = (finding: MigrationFinding | undefined, offset: number) => void;

/** Warns of unquoted values that YAML turns into something else, where that is unlikely to be meant. */
export function checkValues(entries: readonly OutlineEntry[], note: NoteAt, parentKey = ''): void {
  for (const { key, value, children, offset } of entries) {
    if (key && (BOOLEAN_WORD.test(key.text) || isChangedNumber(key, ''))) note(changed(key), offset);
    const name = key?.text ?? parentKey;
    if (value && (isChangedNumber(value, name) || isChangedWord(value, key === undefined)))
      note(changed(value), offset);
    checkValues(children, note, name);
  }
}

function isChangedNumber({ text }: Scalar, key: string): boolean {
  if (/^0[0-7]{3,4}$/.test(text) && MODE_KEY.test(key)) return false;
  // `05` for a minute is still five, and hexadecimal or `1_000` is written on purpose.
  return /^(?:[-+]?\d+(?::[\d.]+)+|\d+\.\d+0|0\d+\.\d+|-?0\d{2,}|\+\d{5,})$/.test(text);
}

/** `enabled: no` means False. A country's code, or a word in a list, seldom does. */
function isChangedWord({ text }: Scalar, isItem: boolean): boolean {
  return text === 'NO' || text === 'ON' || (isItem && BOOLEAN_WORD.test(text));
}

/** Finds a word that YAML reads as a boolean where text is wanted. */
export function changedToBoolean(scalar: Scalar | undefined): MigrationFinding | undefined {
  return scalar && BOOLEAN_WORD.test(scalar.text) ? changed(scalar) : undefined;
}

function changed(scalar: Scalar): MigrationFinding | undefined {
  const value = knownValue(scalar);
  if (value === undefined || typeof value === 'string' || str(value) === scalar.text) return undefined;
  return warning('yaml', `${scalar.text} is read as ${str(value)}, as it is by Salt. Quote it if it is text.`);
}
