import { expect, test } from 'vitest';
import { chunkDecoder, decodeText, encodeText, encodingOf } from '../../src/value/encodings.js';

const bytes = (hex: string) => Buffer.from(hex, 'hex');

// The bytes are what Python 3.11 gives.
test.each([
  ['utf-8', 'é€✓😀', 'c3a9e282ace29c93f09f9880'],
  ['utf_8_sig', 'é€', 'efbbbfc3a9e282ac'],
  ['utf-16', 'é😀', 'fffee9003dd800de'],
  ['utf-16-le', 'é😀', 'e9003dd800de'],
  ['UTF_16_BE', 'é😀', '00e9d83dde00'],
  ['utf-32', 'é😀', 'fffe0000e900000000f60100'],
  ['utf-32-be', 'é😀', '000000e90001f600'],
  ['ascii', 'plain', '706c61696e'],
  ['latin_1', 'é\x80ÿ', 'e980ff'],
  ['ISO-8859-1', 'é\x9f', 'e99f'],
  ['iso8859_2', 'łódź', 'b3f364bc'],
  ['iso-8859-5', 'мир', 'dcd8e0'],
  ['iso8859_7', 'γειά', 'e3e5e9dc'],
  ['latin5', 'ğİ\x80', 'f0dd80'],
  ['iso8859_15', '€œ', 'a4bd'],
  ['tis_620', 'ไทย', 'e4b7c2'],
  ['cp1250', '€łó', '80b3f3'],
  ['cp1251', '€мир', '88ece8f0'],
  ['cp1252', '€“é”', '8093e994'],
  ['windows-1254', '€ğ', '80f0'],
  ['cp1255', 'שלום', 'f9ece5ed'],
  ['cp1256', 'سلام', 'd3e1c7e3'],
  ['cp437', 'é░', '82b0'],
  ['cp850', 'éø', '829b'],
  ['cp866', 'мир', 'aca8e0'],
  ['koi8_r', 'мир', 'cdc9d2'],
  ['koi8_u', 'ї╝', 'a7ae'],
  ['mac_roman', 'é†', '8ea0'],
  ['shift_jis', '日本語ｶﾅ', '93fa967b8ceab6c5'],
  ['cp932', '①', '8740'],
  ['euc_jp', '日本語', 'c6fccbdcb8ec'],
  ['iso2022_jp', 'a日本語b', '611b2442467c4b5c386c1b284262'],
  ['gb2312', '中文', 'd6d0cec4'],
  ['gbk', '中文國', 'd6d0cec487f8'],
  ['gb18030', '中€😀', 'd6d0a2e39439fc36'],
  ['big5', '中文', 'a4a4a4e5'],
  ['cp950', '中€', 'a4a4a3e1'],
  ['euc_kr', '한국', 'c7d1b1b9'],
  ['cp949', '똠', '8c63'],
])('%s is written and read as in Python', (encoding, text, hex) => {
  expect(encodeText(text, encoding).toString('hex')).toBe(hex);
  expect(decodeText(bytes(hex), encoding)).toBe(text);
  const decode = chunkDecoder(encoding);
  const streamed = Array.from(bytes(hex), (byte) => decode(Buffer.of(byte))).join('');
  if (!/sig|^utf-32$/.test(encoding)) expect(streamed).toBe(text);
});

test.each(['ascii', 'iso646_us', 'latin-1', 'ibm819', 'iso_ir_148', 'iso8859_9', 'koi8_u', 'shift_jis'])(
  '%s has no euro sign',
  (encoding) => {
    expect(() => encodeText('a€', encoding)).toThrow(`'${encoding}' codec can't encode character '\\u20ac'`);
    const written = ['ignore', 'replace', 'xmlcharrefreplace', 'backslashreplace'].map((errors) =>
      encodeText('a€😀', encoding, errors).toString(),
    );
    expect(written).toEqual(['a', 'a??', 'a&#8364;&#128512;', 'a\\u20ac\\U0001f600']);
  },
);

test.each([
  ['utf-8', '61ff'],
  ['ascii', '6180'],
  ['cp1253', '61aa'],
  ['shift_jis', '6193'],
  ['utf-16-le', '610062'],
])('bytes that are not %s are refused, unless `errors` says otherwise', (encoding, hex) => {
  expect(() => decodeText(bytes(hex), encoding)).toThrow(`'${encoding}' codec can't decode`);
  expect(decodeText(bytes(hex), encoding, 'replace')).toBe('a\ufffd');
  expect(decodeText(bytes(hex), encoding, 'ignore')).toBe('a');
});

test.each([
  ['utf-16', 'feff0061', 'a'],
  ['utf-16', '6100', 'a'],
  ['utf-16', 'fffe0000', '\0'],
  ['utf-16-le', 'fffe6100', '\ufeffa'],
  ['utf-32', '0000feff00000061', 'a'],
  ['utf-8', 'efbbbf61', '\ufeffa'],
  ['utf-8-sig', '61', 'a'],
])('%s treats the byte order mark of %s as Python does', (encoding, hex, text) => {
  expect(decodeText(bytes(hex), encoding)).toBe(text);
});

test.each(['klingon', 'hex', 'hex!', 'base64', 'constructor', ''])('"%s" is not an encoding', (encoding) => {
  expect(() => encodeText('a', encoding)).toThrow(`The encoding '${encoding}' is not known`);
});

test.each([
  ['ascii', '61e9ff'],
  ['cp1253', '61aae1'],
  ['shift_jis', '93fa967b'],
  ['utf-16', '6100'],
  [null, 'feff0061'],
  [null, 'fffe000061000000'],
])('a file in %s that holds %s is written back as it was', (named, hex) => {
  const { mark, decode, encode } = encodingOf(bytes(hex), named);
  expect(Buffer.concat([mark, encode(decode(bytes(hex).subarray(mark.length)))]).toString('hex')).toBe(hex);
});

test('a file that would be damaged is not opened for editing', () => {
  const broken = bytes('93fa93');
  expect(() => encodingOf(broken, 'shift_jis').decode(broken)).toThrow('not shift_jis text');
});
