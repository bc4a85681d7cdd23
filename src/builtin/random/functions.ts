import { randomBytes, randomInt } from 'node:crypto';
import { ArgumentError } from '../../core/errors.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { bytesParam, hexDigest } from '../../tree/render/digests.js';
import { SeededRandom, sample } from '../../tree/render/seeded-random.js';
import { sequenceOf, type Value } from '../../value/value.js';
import { CRYPT_ALPHABET, shaCrypt } from './sha-crypt.js';

const LONGEST_TEXT = 1_000_000;
const LONGEST_PASSWORD = 512;

const LOWERCASE = 'abcdefghijklmnopqrstuvwxyz';
const CHARACTERS = {
  lowercase: LOWERCASE,
  uppercase: LOWERCASE.toUpperCase(),
  digits: '0123456789',
  punctuation: '!"#$%&\'()*+,-./:;<=>?@[\\]^_`{|}~',
  whitespace: ' \t\n\r\v\f',
} as const;

const seed = p.any('Makes the answer the same every time').default(null);
const seedBytes = bytesParam('');
const items = p.any('A list, or a text');

function generator(from: Value): SeededRandom {
  if (typeof from === 'number' || typeof from === 'bigint') return new SeededRandom(BigInt(from));
  return new SeededRandom(from === null ? randomBytes(32) : seedBytes.coerce(from));
}

function between(first: number, last: number, from: Value): number {
  if (last < first) throw new ArgumentError(`There is no number from ${first} to ${last}.`);
  return first + generator(from).below(last - first + 1);
}

function choose(from: Value, wanted: number | undefined, seedValue: Value): Value[] {
  const population = typeof from === 'string' ? [...from] : sequenceOf(from);
  if (!population) throw new ArgumentError("The argument 'value' must be a list or a text.");
  return sample(population, wanted ?? population.length, seedValue);
}

function randomText(length: number, alphabet: string): string {
  const choices = [...new Set(alphabet)];
  if (choices.length === 0) throw new ArgumentError('There are no characters to choose from.');
  if (length > LONGEST_TEXT) throw new ArgumentError(`The length must be at most ${LONGEST_TEXT}.`);
  return Array.from({ length }, () => choices[randomInt(choices.length)]).join('');
}

export const functions: FunctionTable = {
  hash: defineFunction({
    summary: 'Give the digest of a text, in hexadecimal.',
    params: { value: bytesParam('The text'), algorithm: p.str('The algorithm').default('sha512') },
    run: (a) => hexDigest(a.value, a.algorithm),
  }),
  str_encode: defineFunction({
    summary: 'Encode a text as base64.',
    params: { value: bytesParam('The text'), encoder: p.oneOf('The encoding', ['base64']).default('base64') },
    run: (a) => a.value.toString('base64'),
  }),
  get_str: defineFunction({
    summary: 'Make a random text that is fit for a password.',
    params: {
      length: p.int('How many characters').default(20),
      chars: p.str('Choose only from these').optional(),
      lowercase: p.bool('Use a to z').default(true),
      uppercase: p.bool('Use A to Z').default(true),
      digits: p.bool('Use 0 to 9').default(true),
      punctuation: p.bool('Use punctuation').default(true),
      whitespace: p.bool('Use white space').default(false),
      printable: p.bool('Use all of the above').default(false),
    },
    examples: ["salt '*' random.get_str 32 punctuation=False"],
    run: (a) => {
      const kinds = (Object.keys(CHARACTERS) as (keyof typeof CHARACTERS)[]).filter((kind) => a.printable || a[kind]);
      return randomText(a.length, (!a.printable && a.chars) || kinds.map((kind) => CHARACTERS[kind]).join(''));
    },
  }),
  shadow_hash: defineFunction({
    summary: 'Hash a password for /etc/shadow.',
    params: {
      crypt_salt: p.str('The salt; by default a random one').optional(),
      password: bytesParam('The password; by default a random one').optional(),
      algorithm: p.oneOf('The algorithm', ['sha512', 'sha256']).default('sha512'),
    },
    run: (a) => {
      const [password, salt] = [a.password ?? randomBytes(20), a.crypt_salt ?? randomText(16, CRYPT_ALPHABET)];
      if (password.length > LONGEST_PASSWORD)
        throw new ArgumentError(`A password has at most ${LONGEST_PASSWORD} bytes.`);
      if (/[^!-~]|[$:;*!\\]/.test(salt))
        throw new ArgumentError("The argument 'crypt_salt' must be letters, digits, '.' and '/'.");
      return shaCrypt(password, salt, a.algorithm);
    },
  }),
  rand_int: defineFunction({
    summary: 'Choose a whole number.',
    params: { start: p.int('The smallest').default(1), end: p.int('The largest').default(10), seed },
    run: (a) => between(a.start, a.end, a.seed),
  }),
  seed: defineFunction({
    summary: 'Choose a whole number from 0 that is always the same for this minion.',
    params: {
      range: p.int('One more than the largest').default(10),
      hash: p.any("A seed other than the minion's ID").default(null),
    },
    examples: ["salt '*' random.seed 60"],
    run: (a, ctx) => between(0, a.range - 1, a.hash ?? ctx.grains.get('id') ?? ''),
  }),
  sample: defineFunction({
    summary: 'Choose several items, none twice.',
    params: { value: items, size: p.int('How many'), seed },
    run: (a) => choose(a.value, a.size, a.seed),
  }),
  shuffle: defineFunction({
    summary: 'Give the items in a random order.',
    params: { value: items, seed },
    run: (a) => choose(a.value, undefined, a.seed),
  }),
};
