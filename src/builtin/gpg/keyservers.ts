import { ArgumentError, CommandError } from '../../core/errors.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { safe } from '../../system/command/tool.js';
import { type Dict, dict } from '../../value/value.js';
import { answer, ids } from './calls.js';
import { gnupghome, keyring, user } from './gnupg.js';
import { askKeyserver, dateOf, importsOf, showDate } from './keys.js';

const NEW_KEY = 1;
const RECEIVED = new Map([
  [0, 'already exists in keychain'],
  [NEW_KEY, 'added to keychain'],
  [4, 'updated: new signatures'],
  [8, 'updated: new subkeys'],
]);

const keyserver = safe.word('The keyserver; by default keys.openpgp.org').optional();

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

export const keyserverFunctions: FunctionTable = {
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
};
