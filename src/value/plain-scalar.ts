import { Float, integer, type Value } from './value.js';

const WORD = /^(?:yes|Yes|YES|true|True|TRUE|on|On|ON|(no|No|NO|false|False|FALSE|off|Off|OFF)|(~|null|Null|NULL|))$/;
const INTEGER = /^[-+]?(?:0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*(?::[0-5]?\d)*)$/;
const FLOAT =
  /^(?:(?:[-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)(?:[eE][-+]\d+)?|[-+]?\d[\d_]*(?::[0-5]?\d)+\.[\d_]*|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$/;

/** Python refuses to read longer integers too, as the work grows with the square of the length. */
export const LONGEST_INTEGER = 4300;

/**
 * What an unquoted word means in Salt's YAML. Command-line arguments and the parts of a key path follow the same rules.
 * The result is undefined for text that has the form of an integer and is not one, such as `0x_`.
 */
export function readPlainScalar(text: string): Value | undefined {
  const word = text.length <= 5 ? WORD.exec(text) : null;
  if (word) return word[2] === undefined ? word[1] === undefined : null;
  if (text.charCodeAt(0) > 0x39) return text;
  if (INTEGER.test(text)) return readInteger(text);
  return FLOAT.test(text) ? readFloat(text) : text;
}

/** Salt drops the leading zeros of an unsigned integer, so `0644` is 644 while `-010` is octal. */
export function readInteger(text: string): number | bigint | undefined {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  if (text.length > LONGEST_INTEGER) return undefined;
  const signed = text.replace(/^0(?![bx])0*(?=.)/, '').replaceAll('_', '');
  const digits = signed.replace(/^[-+]/, '');
  if (!/^(?:0b[01]+|0x[\da-fA-F]+|0[0-7]*|[1-9]\d*(?::\d+)*)$/.test(digits)) return undefined;
  const size = digits
    .replace(/^0(?=\d)/, '0o')
    .split(':')
    .reduce((total, part) => total * 60n + BigInt(part), 0n);
  return integer(signed.startsWith('-') ? -size : size);
}

export function readFloat(text: string): Float | undefined {
  const signed = text.replaceAll('_', '').toLowerCase();
  const digits = signed.replace(/^[-+]/, '');
  const sign = signed.startsWith('-') ? -1 : 1;
  if (/^\.?inf$/.test(digits)) return new Float(sign * Number.POSITIVE_INFINITY);
  if (/^\.?nan$/.test(digits)) return new Float(Number.NaN);
  if (!/^(?:\d+:)*(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?$/.test(digits)) return undefined;
  const places = digits.split(':').reverse();
  return new Float(sign * places.reduce((total, part, place) => total + Number(part) * 60 ** place, 0));
}
