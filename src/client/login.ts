import { numberField, textField } from '../protocol/operator/messages.js';
import { Dict, dict, Float, sequenceOf, type Value } from '../value/value.js';

export interface Login {
  /** A section of `external_auth`, such as `pam`. */
  readonly eauth: string;
  readonly username: string;
  readonly password: string;
  /** Seconds, where `token_expire_user_override` allows a choice. */
  readonly expiresIn?: number;
  /** The network address that it came from, for the log and the limit on failures. */
  readonly source?: string;
}

/** Times are milliseconds since the epoch. */
export interface Session {
  readonly token: string;
  readonly eauth: string;
  readonly name: string;
  readonly start: number;
  readonly expires: number;
  /** The entries of `external_auth` that apply. */
  readonly perms: readonly Value[];
}

export function writeLogin({ expiresIn, ...login }: Login): Dict {
  return dict({ ...login, expiresIn: expiresIn === undefined ? undefined : new Float(expiresIn) });
}

export function readLogin(fields: Dict): Login {
  const text = (name: string): string => textField(fields, name) ?? '';
  return {
    eauth: text('eauth'),
    username: text('username'),
    password: text('password'),
    expiresIn: numberField(fields, 'expiresIn'),
    source: textField(fields, 'source'),
  };
}

export function writeSession({ token, eauth, name, start, expires, perms }: Session): Dict {
  return dict({ token, eauth, name, start, expires, perms: [...perms] });
}

export function readSession(value: Value): Session {
  const fields = value instanceof Dict ? value : new Dict();
  const text = (name: string): string => textField(fields, name) ?? '';
  return {
    token: text('token'),
    eauth: text('eauth'),
    name: text('name'),
    start: numberField(fields, 'start') ?? 0,
    expires: numberField(fields, 'expires') ?? 0,
    perms: sequenceOf(fields.get('perms')) ?? [],
  };
}
