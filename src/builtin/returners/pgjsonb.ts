import { readFile } from 'node:fs/promises';
import pg from 'pg';
import { ArgumentError, CommandError, errorCode, messageOf, OutageError } from '../../core/errors.js';
import { onAbort } from '../../core/lifecycle.js';
import { str } from '../../value/repr.js';
import { truthy, type Value } from '../../value/value.js';
import { choiceSetting, jsonLine, type Returner, type Setting, textSetting } from './returner.js';

const SSL_MODES: readonly string[] = ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full'];
const CONNECT_SECONDS = 10;
/** A statement that waits for a lock would otherwise outlast its connection, and each try would leave another. */
const STATEMENT_SECONDS = 25;
/** The SQLSTATEs of a lost connection, a conflict, a lack of resources, a stop or timeout, a standby and a held lock. */
const OUTAGE = /^(?:08|40|53|57|25006|55P03)/;
const NO_TLS = 'The server does not support SSL connections';

type TlsSettings = Exclude<pg.ClientConfig['ssl'], undefined>;

/** The ways to connect, in the order in which libpq tries them for the `sslmode`. */
async function tlsChoices(setting: Setting): Promise<TlsSettings[]> {
  const mode = choiceSetting(setting, 'sslmode', SSL_MODES) ?? 'prefer';
  if (mode === 'disable' || textSetting(setting, 'host')?.startsWith('/')) return [false];
  const [ca, cert, key, crl] = await Promise.all(
    ['sslrootcert', 'sslcert', 'sslkey', 'sslcrl'].map((name) => {
      const path = textSetting(setting, name);
      return path === undefined ? undefined : readFile(path);
    }),
  );
  if (mode === 'verify-ca' && !ca) throw new ArgumentError("'sslmode: verify-ca' needs 'sslrootcert'");
  const tls = {
    ca,
    cert,
    key,
    crl,
    rejectUnauthorized: mode === 'verify-full' || ca !== undefined,
    ...(mode !== 'verify-full' && { checkServerIdentity: (): undefined => undefined }),
  };
  return mode === 'prefer' || mode === 'allow' ? [tls, false] : [tls];
}

async function insert(text: string, values: unknown[], setting: Setting, signal: AbortSignal): Promise<void> {
  const given = (name: string, fallback: string): string => textSetting(setting, name) ?? fallback;
  const [host, port] = [given('host', 'localhost'), Number(given('port', '5432'))];
  const account = { user: given('user', 'salt'), password: given('pass', 'salt'), database: given('db', 'salt') };
  const connectionTimeoutMillis = Number(given('connect_timeout', String(CONNECT_SECONDS))) * 1000;
  const choices = await tlsChoices(setting);
  for (const ssl of choices) {
    const client = new pg.Client({ host, port, ...account, ssl, connectionTimeoutMillis, application_name: 'saltpan' });
    const release = onAbort(signal, () => client.connection.stream.destroy());
    try {
      await client.on('error', () => {}).connect();
      // A slow server may still run a statement that was given up. Without its commit the next try makes no duplicate.
      await client.query(`BEGIN; SET LOCAL statement_timeout = '${STATEMENT_SECONDS}s'`);
      await client.query(text, values);
      await client.query('COMMIT');
      return;
    } catch (error) {
      if (ssl !== choices.at(-1) && messageOf(error) === NO_TLS) continue;
      const isRefusal = error instanceof pg.DatabaseError && !OUTAGE.test(error.code ?? '');
      throw new (isRefusal ? CommandError : OutageError)(`${host}:${port}: ${messageOf(error) || errorCode(error)}`);
    } finally {
      await client.end().finally(release);
    }
  }
}

/** `jsonb` cannot hold a NUL, and a command's output may have one. */
function jsonb(value: Value | undefined): string {
  return jsonLine(value ?? null).replace(/\\(?:\\|u0000)/g, (found) => (found === '\\\\' ? found : '\\ufffd'));
}

export const returner: Returner = {
  section: 'returner.pgjsonb',
  writeResult: (result, setting, { signal }) => {
    const [fun, jid, id] = ['fun', 'jid', 'id'].map((field) => str(result.get(field) ?? null));
    return insert(
      'INSERT INTO salt_returns (fun, jid, id, success, return, full_ret, alter_time) VALUES ($1, $2, $3, $4, $5, $6, now())',
      [fun, jid, id, String(truthy(result.get('success'))), jsonb(result.get('return')), jsonb(result)],
      setting,
      signal,
    );
  },
  writeJob: ({ jid, load }, setting, { signal }) =>
    insert(
      'INSERT INTO jids (jid, load) VALUES ($1, $2) ON CONFLICT (jid) DO UPDATE SET load = $2',
      [jid, jsonb(load)],
      setting,
      signal,
    ),
  writeEvents: (events, setting, { opts, signal }) =>
    insert(
      `INSERT INTO salt_events (tag, data, master_id, alter_time)
       SELECT event ->> 'tag', event -> 'data', $2, now() FROM jsonb_array_elements($1) AS event`,
      [jsonb([...events]), opts.get('id')],
      setting,
      signal,
    ),
};
