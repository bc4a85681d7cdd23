// Hides what looks like a secret in what the engine says of an object. Only names and the forms of URLs can tell.
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';

const HIDDEN = '<redacted>';
const WORD = '(?:PASS|PWD|SECRET|TOKEN|KEY|CREDENTIAL|AUTH(?!ORS?\\b))';
const NAME_END = `${WORD}[\\w.-]{0,100}`;
const SHELL_WORD = `(?:"[^"]*"|'[^']*'|\\S)+`;

const SECRET_NAME = new RegExp(WORD, 'i');
const SECRET_FLAG = new RegExp(`^--?[\\w.-]{0,100}${NAME_END}$`, 'i');
/** The first group of each is what comes before the secret. */
const IN_TEXT = [
  new RegExp(`(${NAME_END}=)${SHELL_WORD}`, 'gi'),
  new RegExp(`((?<!\\S)--?[\\w.-]{0,100}${NAME_END} +)(?!-)${SHELL_WORD}`, 'gi'),
  new RegExp(`(${NAME_END}" ?: ?")(?:\\\\.|[^"\\\\])+`, 'gi'),
  /(Authorization: ?(?:\w+ )?)[^\s"']+/gi,
  /(:\/\/[^\s:/@]*:)[^\s/]+(?=@)/g,
  /(https?:\/\/)[^\s:/@]+(?=@)/g,
];

/** For a command, a list of options or a message. */
export function textWithoutSecrets(text: string): string {
  return IN_TEXT.reduce((shown, pattern) => shown.replace(pattern, `$1${HIDDEN}`), text);
}

/** An item of a list may be a whole variable, or the value of the option before it. */
function itemWithoutSecrets(item: Value, before: Value | undefined): Value {
  if (typeof item !== 'string') return withoutSecrets(item);
  if (typeof before === 'string' && SECRET_FLAG.test(before) && !item.startsWith('--')) return HIDDEN;
  const [, name = ''] = /^([^=\s]*)=./s.exec(item) ?? [];
  return SECRET_NAME.test(name) ? `${name}=${HIDDEN}` : textWithoutSecrets(item);
}

/** A copy of the data. All text under a key with a secret's name is hidden, as both sides of a change are. */
export function withoutSecrets(value: Value, isSecret = false): Value {
  if (typeof value === 'string') return isSecret && value !== '' ? HIDDEN : textWithoutSecrets(value);
  if (Array.isArray(value)) return value.map((item, at) => itemWithoutSecrets(item, value[at - 1]));
  if (!(value instanceof Dict)) return value;
  return new Dict(
    Array.from(value, ([key, item]) => [key, withoutSecrets(item, isSecret || SECRET_NAME.test(str(key)))]),
  );
}
