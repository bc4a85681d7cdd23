import { readFile } from 'node:fs/promises';
import { ConfigError, messageOf } from '../../../core/errors.js';
import { decodeSource } from '../../../core/text.js';
import { bind } from '../../../plugin/bind.js';
import { type Args, p } from '../../../plugin/params.js';
import { hexDigest, startHash } from '../../../tree/render/digests.js';
import type { Dict } from '../../../value/value.js';
import { type Backend, sameText } from './backend.js';
import { fitsHtpasswd } from './htpasswd.js';

const SETTINGS = {
  filename: p.str('The file of users and passwords'),
  filetype: p.oneOf('Its format', ['text', 'htpasswd', 'htdigest']).default('text'),
  hashtype: p.str('The digest that a text file holds of each password').default('plaintext'),
  field_separator: p.str('What separates the fields of a text file').default(':'),
  username_field: p.int('Counted from 1').default(1),
  password_field: p.int('Counted from 1').default(2),
  realm: p.str('The realm of an htdigest file').optional(),
};

type Settings = Args<typeof SETTINGS>;
type Entry = readonly [username: string | undefined, secret: string | undefined];

/** `given` holds the `^` keys of `external_auth:file`. The file is read at each login, so a change needs no restart. */
export function passwordFile(given: Dict): Backend {
  const settings = readSettings(given);
  return async (username, password) => {
    const lines = decodeSource(await readFile(settings.filename), settings.filename).split('\n');
    const entries = lines.flatMap((text, at) => {
      const [name, secret] = entryOf(text.trim(), settings);
      return secret ? [{ name, secret, line: at + 1 }] : [];
    });
    const own = entries.find(({ name }) => name === username);
    // An unknown user costs as much time as a known one, and gets the same answer.
    const checked = fits(username, password, own ?? entries[0] ?? { secret: '', line: 0 }, settings);
    if (own === undefined) await checked.catch(() => {});
    return own !== undefined && (await checked) ? [] : undefined;
  };
}

function readSettings(given: Dict): Settings {
  try {
    const settings = bind(SETTINGS, { args: [], kwargs: given }, { warn: () => {} });
    if (settings.hashtype !== 'plaintext') startHash(settings.hashtype);
    if (settings.filetype === 'htdigest' && !settings.realm) throw new ConfigError('htdigest needs a ^realm.');
    return settings;
  } catch (error) {
    throw new ConfigError(`The ^ settings of external_auth:file are wrong: ${messageOf(error)}`, { cause: error });
  }
}

function entryOf(line: string, settings: Settings): Entry {
  if (line.startsWith('#')) return [undefined, undefined];
  if (settings.filetype === 'text') {
    const fields = line.split(settings.field_separator);
    return [fields[settings.username_field - 1], fields[settings.password_field - 1]];
  }
  const [name, second, third] = line.split(':');
  if (settings.filetype === 'htpasswd') return [name, second];
  return [name, second === settings.realm ? third : undefined];
}

async function fits(
  username: string,
  password: string,
  { secret, line }: { readonly secret: string; readonly line: number },
  { filename, filetype, hashtype, realm }: Settings,
): Promise<boolean> {
  if (filetype === 'htpasswd') return fitsHtpasswd(password, secret, `${filename}, line ${line},`);
  if (filetype === 'htdigest') return sameText(secret, hexDigest(`${username}:${realm}:${password}`, 'md5'));
  return sameText(secret, hashtype === 'plaintext' ? password : hexDigest(password, hashtype));
}
