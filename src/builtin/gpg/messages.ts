// The functions that sign, verify, encrypt and decrypt.
import { resolve } from 'node:path';
import { ArgumentError, CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { flag, option, safe } from '../../system/command/tool.js';
import { fileParam } from '../../system/files/arguments.js';
import { signatureParams } from '../../system/files/signatures.js';
import { str } from '../../value/repr.js';
import { truthy } from '../../value/value.js';
import {
  answer,
  bare,
  dataOf,
  deliver,
  filename,
  keyid,
  output,
  passphraseOf,
  save,
  text,
  undelivered,
  use_passphrase,
} from './calls.js';
import { type GpgResult, gnupghome, gpg, type Keychain, keyring, statusesOf, user } from './gnupg.js';
import { verdictOf } from './verify.js';

function transform(
  ctx: Context,
  a: Keychain & Parameters<typeof dataOf>[0],
  words: string[],
  unlock: boolean,
): Promise<GpgResult> {
  const { file, stdin } = dataOf(a);
  return gpg(ctx, a, ['--output', '-', ...words, '--', file], { stdin, passphrase: passphraseOf(ctx, unlock) });
}

export const messageFunctions: FunctionTable = {
  sign: defineFunction({
    summary: 'Give text or a file with a signature around it.',
    params: { user, keyid, text, filename, output, use_passphrase, gnupghome, keyring },
    run: async (a, ctx) => {
      const made = await transform(ctx, a, ['--clearsign', ...option('--local-user', a.keyid)], a.use_passphrase);
      if (made.retcode !== 0) throw new CommandError(made.messages);
      if (a.output) await save(a.output, made.bytes, false);
      return made.bytes;
    },
  }),
  verify: defineFunction({
    summary: 'Check the signature of text or a file.',
    params: {
      text,
      user,
      filename,
      gnupghome,
      signature: fileParam.path('A file with its detached signature').optional(),
      trustmodel: p
        .oneOf("gpg's trust model", ['pgp', 'classic', 'tofu', 'tofu+pgp', 'direct', 'always', 'auto'])
        .optional(),
      signed_by_any: signatureParams.signed_by_any,
      signed_by_all: signatureParams.signed_by_all,
      keyring,
    },
    examples: ['salt-call gpg.verify filename=/tmp/app.tar signature=/tmp/app.tar.asc'],
    run: async (a, ctx) => {
      const { file, stdin } = dataOf(a);
      // Messages are dropped, as signed data can put text in them that looks like a status line.
      const options = ['--log-file', '/dev/null', '--no-auto-key-retrieve', ...option('--trust-model', a.trustmodel)];
      const files = a.signature ? [resolve(a.signature), file] : [file];
      const checked = await gpg(ctx, a, [...flag('--no-options', a.keyring), ...options, '--verify', '--', ...files], {
        stdin,
      });
      return answer(verdictOf(checked, a.signed_by_any, a.signed_by_all));
    },
  }),
  encrypt: defineFunction({
    summary: 'Encrypt text or a file.',
    params: {
      user,
      recipients: safe.list(safe.line('The keys that can decrypt it')).default(null),
      text,
      filename,
      output,
      sign: p.any('True, or the key to sign it with').default(null),
      use_passphrase,
      always_trust: p.bool("Accept recipients' keys that are not trusted").default(false),
      gnupghome,
      bare,
      keyring,
    },
    run: async (a, ctx) => {
      if (a.recipients.length === 0) throw new ArgumentError("The argument 'recipients' must name a key.");
      const signs = truthy(a.sign);
      const signer = [
        ...flag('--sign', signs),
        ...option('--local-user', signs && a.sign !== true ? str(a.sign) : null),
      ];
      const recipients = a.recipients.flatMap((one) => ['--recipient', one]);
      const words = [
        '--armor',
        '--encrypt',
        '--no-auto-key-locate',
        ...recipients,
        ...signer,
        ...flag('--always-trust', a.always_trust),
      ];
      const made = await transform(ctx, a, words, signs && a.use_passphrase);
      return made.retcode === 0 ? deliver('Encrypted', a, made.bytes, false) : undelivered(ctx, a, made);
    },
  }),
  decrypt: defineFunction({
    summary: 'Decrypt text or a file.',
    params: { user, text, filename, output, use_passphrase, gnupghome, bare, keyring },
    run: async (a, ctx) => {
      const made = await transform(ctx, a, ['--decrypt'], a.use_passphrase);
      // gpg also fails for a signature whose key it lacks, which does not spoil the data.
      const has = (keyword: string): boolean => statusesOf(made, keyword).length > 0;
      const opened = has('DECRYPTION_OKAY') && !has('BADSIG') && (made.retcode === 0 || has('ERRSIG'));
      return opened ? deliver('Decrypted', a, made.bytes, true) : undelivered(ctx, a, made);
    },
  }),
};
