import { createHmac } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { CommandError } from '../core/errors.js';
import { textOrBytes } from '../core/text.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { chunksOf } from '../system/files/content.js';
import { isFile } from '../system/files/inspect.js';
import { replaceFile } from '../system/files/replace-file.js';
import { bytesParam, decodeBase64, hexDigest, hmacSha256, sameSecret, startHash } from '../tree/render/digests.js';

const instr = bytesParam('The text');
const checksum = p.str('The algorithm, such as `sha256`').default('md5');
const signed = { string: bytesParam('The message'), shared_secret: bytesParam('The key') };

function digestBy(algorithm: string): FunctionSpec {
  return defineFunction({
    summary: `Give the ${algorithm} digest of a text, in hexadecimal.`,
    params: { instr },
    run: (a) => hexDigest(a.instr, algorithm),
  });
}

function mimeLines(data: Buffer): string {
  return data.toString('base64').replace(/.{1,76}/g, '$&\n');
}

const decode = defineFunction({
  summary: 'Decode base64 to text, or to bytes if it is not UTF-8.',
  params: { instr },
  run: (a) => textOrBytes(decodeBase64(a.instr)),
});

export const functions: FunctionTable = {
  digest: defineFunction({
    summary: 'Give the digest of a text, in hexadecimal.',
    params: { instr, checksum },
    run: (a) => hexDigest(a.instr, a.checksum),
  }),
  digest_file: defineFunction({
    summary: 'Give the digest of a file, in hexadecimal.',
    params: { infile: p.str('The file'), checksum },
    examples: ["salt '*' hashutil.digest_file /etc/hosts sha256"],
    run: (a) => {
      if (!isFile(a.infile)) throw new CommandError(`File path '${a.infile}' not found.`);
      const hash = startHash(a.checksum);
      for (const chunk of chunksOf({ path: a.infile })) hash.update(chunk);
      return hash.digest('hex');
    },
  }),
  md5_digest: digestBy('md5'),
  sha256_digest: digestBy('sha256'),
  sha512_digest: digestBy('sha512'),
  base64_b64encode: defineFunction({
    summary: 'Encode a text as base64, on one line.',
    params: { instr },
    run: (a) => a.instr.toString('base64'),
  }),
  base64_encodestring: defineFunction({
    summary: 'Encode a text as base64, in lines of 76 characters.',
    params: { instr },
    run: (a) => mimeLines(a.instr),
  }),
  base64_encodefile: defineFunction({
    summary: 'Encode a file as base64, in lines of 76 characters.',
    params: { fname: p.str('The file') },
    run: async (a) => mimeLines(await readFile(a.fname)),
  }),
  base64_b64decode: decode,
  base64_decodestring: decode,
  base64_decodefile: defineFunction({
    summary: 'Decode base64 into a file.',
    params: { instr, outfile: p.str('The file to write') },
    run: (a) => replaceFile(a.outfile, decodeBase64(a.instr)).then(() => true),
  }),
  hmac_compute: defineFunction({
    summary: 'Give the HMAC-SHA256 of a message, in hexadecimal.',
    params: signed,
    run: (a) => hmacSha256(a.string, a.shared_secret).toString('hex'),
  }),
  hmac_signature: defineFunction({
    summary: "Say whether a message's HMAC-SHA256 is the given one.",
    params: { ...signed, challenge_hmac: bytesParam('The signature, in base64') },
    run: (a) => sameSecret(hmacSha256(a.string, a.shared_secret).toString('base64'), a.challenge_hmac),
  }),
  github_signature: defineFunction({
    summary: "Say whether a GitHub webhook's signature is right.",
    params: { ...signed, challenge_hmac: p.str('The signature, such as `sha256=9f86…`') },
    run: (a) => {
      const [, algorithm, given = ''] = /^(sha1|sha256|sha512)=(.*)$/.exec(a.challenge_hmac) ?? [];
      if (algorithm === undefined) return false;
      return sameSecret(createHmac(algorithm, a.shared_secret).update(a.string).digest('hex'), Buffer.from(given));
    },
  }),
};
