import { hostname, userInfo } from 'node:os';
import { resolve } from 'node:path';
import { ArgumentError, CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../plugin/function.js';
import { type Param, p } from '../../plugin/params.js';
import { whyFailed } from '../../plugin/perform.js';
import { flag, option, safe } from '../../system/command/tool.js';
import { fileParam } from '../../system/files/arguments.js';
import { readWhole } from '../../system/files/content.js';
import { isFile, statOf } from '../../system/files/inspect.js';
import { followLinks } from '../../system/files/paths.js';
import { replaceFile } from '../../system/files/replace-file.js';
import { signatureParams } from '../../system/files/signatures.js';
import { str } from '../../value/repr.js';
import { type Dict, dict, truthy, type Value } from '../../value/value.js';
import { type GpgResult, gnupghome, gpg, type Keychain, keyring, statusesOf, user } from './gnupg.js';
import {
  askKeyserver,
  dateOf,
  deleteKey,
  describeKey,
  findKey,
  importsOf,
  type Key,
  keysIn,
  listKeys,
  selectKeys,
  setTrust,
  showDate,
  TRUST_LEVELS,
} from './keys.js';
import { verdictOf } from './verify.js';

const NEW_KEY = 1;
const PRIVATE_MODE = 0o600;
const TRUST_SHOWN = ['Expired', 'Unknown', 'Not Trusted', 'Marginally', 'Fully Trusted', 'Ultimately Trusted'];
const RECEIVED = new Map([
  [0, 'already exists in keychain'],
  [NEW_KEY, 'added to keychain'],
  [4, 'updated: new signatures'],
  [8, 'updated: new subkeys'],
]);

const keyid = p.str("The key's ID").optional();
const fingerprint = p.str('Its fingerprint, in place of keyid').optional();
const text = p.any('The data').default(null);
const filename = fileParam.path('A file with the data, in place of text').optional();
const output = fileParam.path('Write the result to this file').optional();
const bare = p.bool('Return only the result, or False').default(false);
const keyserver = safe.word('The keyserver; by default keys.openpgp.org').optional();
const use_passphrase = p.bool("Use the pillar's gpg_passphrase for the secret key").default(false);
const ids = (doc: string): Param<string[]> => safe.list(safe.operand(doc), ',').default(null);

/** A result whose `res` decides the exit status. */
function answer(result: Dict): Outcome {
  return new Outcome(result, result.get('res') ? 0 : 1);
}

function refusal(message: string): Outcome {
  return answer(dict({ res: false, message }));
}

function passphraseOf(ctx: Context, wanted: boolean): string | undefined {
  if (!wanted) return undefined;
  const secret = ctx.pillar.get('gpg_passphrase') ?? null;
  if (!truthy(secret)) throw new CommandError('gpg_passphrase not available in pillar.');
  if (/[\n\r\0]/.test(str(secret))) throw new CommandError("The pillar's gpg_passphrase must be a single line.");
  return str(secret);
}

/** gpg's operand and standard input for the data. It reads a file itself, which may be large. */
function dataOf(a: { text: Value; filename: string | null }): { file: string; stdin?: Buffer } {
  if (truthy(a.text) === !!a.filename) {
    throw new ArgumentError(
      a.filename ? 'filename and text are mutually exclusive.' : 'filename or text must be passed.',
    );
  }
  if (!a.filename) return { file: '-', stdin: Buffer.from(a.text instanceof Uint8Array ? a.text : str(a.text)) };
  if (!isFile(a.filename)) throw new CommandError(`The file ${a.filename} does not exist.`);
  return { file: resolve(a.filename) };
}

function bytesOf(a: Parameters<typeof dataOf>[0]): Buffer {
  const { file, stdin } = dataOf(a);
  return stdin ?? readWhole({ path: file });
}

function transform(
  ctx: Context,
  a: Keychain & Parameters<typeof dataOf>[0],
  words: string[],
  unlock: boolean,
): Promise<GpgResult> {
  const { file, stdin } = dataOf(a);
  return gpg(ctx, a, ['--output', '-', ...words, '--', file], { stdin, passphrase: passphraseOf(ctx, unlock) });
}

/** A secret is never left in a file that everyone can read. */
function save(path: string, bytes: Buffer, secret: boolean): Promise<void> {
  const old = statOf(path);
  const isOpen = !old || (old.mode & 0o007) !== 0;
  return replaceFile(followLinks(path), bytes, secret && isOpen ? { mode: PRIVATE_MODE } : {});
}

/** The result of exporting, encrypting or decrypting. */
async function deliver(
  what: string,
  a: { output: string | null; bare: boolean },
  made: Buffer | string,
  secret: boolean,
): Promise<Value> {
  if (a.output) await save(a.output, Buffer.from(made), secret);
  if (a.bare) return a.output && typeof made !== 'string' ? Buffer.of() : made;
  return dict({ res: true, comment: a.output ? `${what} data has been written to ${a.output}` : made });
}

function undelivered(ctx: Context, a: { bare: boolean }, { messages }: GpgResult): Outcome {
  if (a.bare) ctx.log.error(messages);
  return new Outcome(!a.bare && dict({ res: false, comment: messages }), 1);
}

async function chosenKey(
  ctx: Context,
  a: Keychain & { keyid: string | null; fingerprint: string | null },
  secret = false,
): Promise<Key | undefined> {
  return findKey(await listKeys(ctx, a, secret), a.fingerprint ?? a.keyid ?? '');
}

function listing(kind: 'public' | 'secret'): FunctionSpec {
  return defineFunction({
    summary: `List the ${kind} keys.`,
    params: { user, gnupghome, keyring },
    run: async (a, ctx) => (await listKeys(ctx, a, kind === 'secret')).map(describeKey),
  });
}

function lookup(kind: 'public' | 'secret'): FunctionSpec {
  return defineFunction({
    summary: `Describe a ${kind} key, or give False.`,
    params: { keyid, fingerprint, user, gnupghome, keyring },
    run: async (a, ctx) => {
      const key = await chosenKey(ctx, a, kind === 'secret');
      return key ? describeKey(key) : false;
    },
  });
}

/** A keyserver's index has a `pub` line for each key, and then its `uid` lines with URL escapes. */
function describeFound(index: string): Dict[] {
  const unescaped = (uid: string): string =>
    uid.replace(/(%[\da-f]{2})+/gi, (run) => Buffer.from(run.replaceAll('%', ''), 'hex').toString());
  return index
    .split(/^pub:/m)
    .slice(1)
    .map((entry) => {
      const [id, , length, created, end] = entry.split(/[:\r\n]/);
      const [uids, expires] = [
        Array.from(entry.matchAll(/^uid:([^:\r\n]*)/gm), ([, uid = '']) => unescaped(uid)),
        dateOf(end),
      ];
      const dates = {
        expires: showDate(expires),
        expired: expires && expires <= new Date(),
        created: showDate(dateOf(created)),
      };
      return dict({ keyid: id, uids, ...dates, keyLength: length || undefined });
    });
}

export const functions: FunctionTable = {
  list_keys: listing('public'),
  list_secret_keys: listing('secret'),
  get_key: lookup('public'),
  get_secret_key: lookup('secret'),
  read_key: defineFunction({
    summary: 'Describe the keys in a file or some text, without importing them.',
    params: { path: filename, text, fingerprint, keyid, user, gnupghome },
    run: async (a, ctx) => {
      const [keys, id] = [await keysIn(ctx, bytesOf({ text: a.text, filename: a.path })), a.fingerprint ?? a.keyid];
      const found = keys.filter((key) => id === null || findKey([key], id));
      // Salt leaves out the fingerprints of subkeys here.
      for (const subkey of found.flatMap((key) => key.subkeys)) subkey.fingerprint = undefined;
      return found.map(describeKey);
    },
  }),
  create_key: defineFunction({
    summary: 'Make a key pair.',
    params: {
      key_type: safe.word('Its algorithm').default('RSA'),
      key_length: p.int('Its size in bits').default(1024),
      name_real: safe.line("The owner's name").default('Autogenerated Key'),
      name_comment: safe.line('A comment').optional('Generated by SaltStack'),
      name_email: safe.line("The owner's address; by default the user at this host").optional(),
      subkey_type: safe.word('The algorithm of a subkey').optional(),
      subkey_length: p.int('Its size in bits').optional(),
      expire_date: safe.word('A date such as 2030-12-31, or a time such as 2y').optional(),
      use_passphrase,
      user,
      gnupghome,
      keyring,
    },
    examples: ["salt-call gpg.create_key key_length=4096 name_real='Backups'"],
    run: async (a, ctx) => {
      const passphrase = passphraseOf(ctx, a.use_passphrase);
      const settings = Object.entries({
        'Key-Type': a.key_type,
        'Key-Length': a.key_length,
        'Subkey-Type': a.subkey_type,
        'Subkey-Length': a.subkey_length,
        'Name-Real': a.name_real,
        'Name-Comment': a.name_comment,
        'Name-Email': a.name_email || `${userInfo().username}@${hostname()}`,
        'Expire-Date': a.expire_date,
        Passphrase: passphrase,
      }).flatMap(([name, value]) => (value ? `${name}: ${value}\n` : []));
      const stdin = `${settings.join('')}${passphrase ? '' : '%no-protection\n'}%commit\n`;
      const made = await gpg(ctx, a, ['--gen-key'], { stdin });
      const fingerprint = statusesOf(made, 'KEY_CREATED')[0]?.[1] ?? '';
      const message = fingerprint
        ? 'GPG key pair successfully generated.'
        : `Unable to generate GPG key pair.\n${made.messages}`;
      return answer(dict({ res: fingerprint !== '', fingerprint, message }));
    },
  }),
  delete_key: defineFunction({
    summary: 'Delete a key.',
    params: {
      keyid,
      fingerprint,
      delete_secret: p.bool('Delete its secret key too').default(false),
      user,
      gnupghome,
      use_passphrase: p.bool('Has no effect: gpg deletes a secret key without its passphrase').default(true),
      keyring,
    },
    run: async (a, ctx) => {
      if (a.keyid && a.fingerprint) return refusal('Only specify one argument, fingerprint or keyid');
      if (!a.keyid && !a.fingerprint) return refusal('Required argument, fingerprint or keyid');
      const key = await chosenKey(ctx, a);
      if (!key) return refusal('Key not available in keychain.');
      const result = dict({ res: true });
      const fault = await whyFailed(async () => result.set('message', await deleteKey(ctx, a, key, a.delete_secret)));
      return fault ? refusal(fault) : result;
    },
  }),
  import_key: defineFunction({
    summary: 'Import the keys in a file or some text.',
    params: { text, filename, user, gnupghome, keyring, select: ids('Import only the public keys with these IDs') },
    examples: ['salt-call gpg.import_key filename=/tmp/vendor.asc'],
    run: async (a, ctx) => {
      const stdin = a.select.length > 0 ? await selectKeys(ctx, bytesOf(a), a.select) : bytesOf(a);
      if (a.select.length > 0 && stdin.length === 0) {
        return dict({ res: true, message: 'After filtering, no keys to import were left.', fingerprints: [] });
      }
      const imports = importsOf(await gpg(ctx, a, ['--import'], { stdin }));
      const taken = imports.some(({ news }) => news !== 0)
        ? 'Successfully imported key(s).'
        : 'Key(s) already exist in keychain.';
      const [res, fingerprints] = [imports.length > 0, imports.map((one) => one.fingerprint)];
      return answer(dict({ res, message: res ? taken : 'Unable to import key.', fingerprints }));
    },
  }),
  export_key: defineFunction({
    summary: 'Give keys as text.',
    params: {
      keyids: ids('Which keys; by default all'),
      secret: p.bool('Their secret keys').default(false),
      user,
      gnupghome,
      use_passphrase,
      output,
      bare,
      keyring,
    },
    run: async (a, ctx) => {
      const words = ['--armor', a.secret ? '--export-secret-keys' : '--export', '--', ...a.keyids];
      const made = await gpg(ctx, a, words, { passphrase: passphraseOf(ctx, a.secret && a.use_passphrase) });
      return made.stdout ? deliver('Exported key', a, made.bytes.toString(), a.secret) : undelivered(ctx, a, made);
    },
  }),
  receive_keys: defineFunction({
    summary: 'Import keys from a keyserver.',
    params: { keyserver, keys: ids('Their IDs'), user, gnupghome, keyring },
    run: async (a, ctx) => {
      if (a.keys.length === 0) throw new ArgumentError("The argument 'keys' must name a key.");
      const got = await askKeyserver(ctx, a, a.keyserver, ['--recv-keys', '--', ...a.keys]);
      const message = importsOf(got).map(
        ({ fingerprint, news }) => `Key ${fingerprint} ${RECEIVED.get(news) ?? 'updated'}`,
      );
      const res = got.retcode === 0 && message.length > 0;
      return answer(dict({ res, message: res ? message : [...message, `GPG reported failure: ${got.messages}`] }));
    },
  }),
  search_keys: defineFunction({
    summary: 'List the keys that a keyserver has for a name, address or ID.',
    params: { text: safe.line('What to look for'), keyserver, user, gnupghome },
    run: async (a, ctx) => {
      const found = await askKeyserver(ctx, a, a.keyserver, ['--with-colons', '--search-keys', '--', a.text]);
      const keys = describeFound(found.stdout);
      if (keys.length > 0 || found.retcode === 0 || found.messages.includes('not found on keyserver')) return keys;
      throw new CommandError(found.messages);
    },
  }),
  trust_key: defineFunction({
    summary: "Set how far a key's owner is trusted.",
    params: { keyid, fingerprint, trust_level: p.oneOf('The trust', TRUST_LEVELS), user, gnupghome, keyring },
    run: async (a, ctx) => {
      if (!a.keyid === !a.fingerprint) throw new ArgumentError('Exactly one of keyid or fingerprint is required');
      const key = await chosenKey(ctx, a);
      if (!key) return refusal(`Key ${a.keyid ?? a.fingerprint} not in GPG keychain`);
      await setTrust(ctx, a, key, a.trust_level);
      const message = `Setting ownership trust to ${TRUST_SHOWN[TRUST_LEVELS.indexOf(a.trust_level)]}.`;
      return dict({ res: true, message, fingerprint: key.fingerprint });
    },
  }),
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
