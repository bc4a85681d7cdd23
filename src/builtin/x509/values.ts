import { CommandError } from '../../core/errors.js';
import { str } from '../../value/repr.js';
import type { Value } from '../../value/value.js';
import { evenHex } from './der.js';

const DAY_MS = 86_400_000;

export function daysFromNow(days: number): Date {
  return new Date(Date.now() + days * DAY_MS);
}

export function showTime(date: Date): string {
  return date.toISOString().slice(0, 19).replace('T', ' ');
}

/** Salt's one format for times, which are in UTC. */
export function parseTime(value: Value): Date {
  const text = str(value).replace(/\b\d\b/g, '0$&');
  const date = new Date(`${text.replace(' ', 'T')}Z`);
  if (Number.isNaN(date.getTime()) || showTime(date) !== text) {
    throw new CommandError(`'${str(value)}' is not a time such as 2030-12-31 23:59:59`);
  }
  return date;
}

/** Bytes or a number as `0A:1B`. */
export function showHex(value: Buffer | bigint): string {
  const hex = typeof value === 'bigint' ? evenHex(value) : value.toString('hex');
  return hex.toUpperCase().replace(/..(?!$)/g, '$&:');
}

export function parseHex(value: Value): Buffer | undefined {
  if (value instanceof Uint8Array) return Buffer.from(value);
  const hex = typeof value === 'string' ? value.replace(/[:\s]/g, '') : '';
  return hex.length % 2 === 0 && /^[\da-f]+$/i.test(hex) ? Buffer.from(hex, 'hex') : undefined;
}

/** A number is taken as it is, and text is hexadecimal. */
export function parseSerial(value: Value): bigint {
  const hex = parseHex(value)?.toString('hex');
  const serial = typeof value === 'number' || typeof value === 'bigint' ? BigInt(value) : hex && BigInt(`0x${hex}`);
  if (typeof serial !== 'bigint') throw new CommandError(`Could not parse serial number ${str(value)}`);
  if (serial <= 0n || serial >= 2n ** 159n) throw new CommandError('A serial number must be from 1 to 2^159 - 1');
  return serial;
}

export function parseCount(value: Value | undefined): bigint {
  const text = str(value ?? null).trim();
  if (!/^\d+$/.test(text)) throw new CommandError(`'${text}' is not a whole number`);
  return BigInt(text);
}
