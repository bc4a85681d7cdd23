import { unescape as decodePercent } from 'node:querystring';
import { redactUrl } from '../../../../core/redact.js';
import { str } from '../../../../value/repr.js';
import type { RemoteSettings } from './remotes.js';

/** How a repository is reached. */
export interface GitOrigin {
  /** The URL has no password, because git hands it to other programs as an argument. */
  readonly url: string;
  readonly refspecs: readonly string[];
  /** How many commits of each ref are fetched. 0 is all. */
  readonly depth: number;
  readonly intervalMs: number;
  readonly sslVerify: boolean;
  readonly proxy: string;
  readonly login?: { readonly site: string; readonly user: string; readonly password: string };
  readonly privkey: string;
  readonly passphrase: string;
}

const WEB_URL = /^(https?:\/\/)(?:(.*)@)?([^/]*)(.*)$/is;

export function originOf(settings: RemoteSettings, given: string): GitOrigin {
  if (/^-|^[\w+.-]+::|\p{Cc}/u.test(given)) settings.refuse('it is not a path, or a file, git, SSH or HTTP URL');
  if (/^(?!https?:)[\w+]+:\/\/[^/@]*:[^/@]*@/i.test(given)) settings.refuse('only an HTTP URL can hold a password');
  const depth = Number(str(settings.own.get('depth') ?? 0));
  if (!(Number.isInteger(depth) && depth >= 0)) settings.refuse("'depth' must be a whole number, or 0 for all history");
  const [, scheme, userinfo, host = '', path = ''] = WEB_URL.exec(given) ?? [];
  return {
    url: scheme ? scheme.toLowerCase() + host + path : given,
    refspecs: settings.texts('refspecs'),
    depth,
    intervalMs: Number(settings.value('update_interval')) * 1000,
    sslVerify: settings.value('ssl_verify') === true,
    proxy: settings.text('proxy'),
    login: scheme ? loginOf(settings, scheme.toLowerCase() + host, userinfo) : undefined,
    privkey: settings.text('privkey'),
    passphrase: settings.text('passphrase'),
  };
}

/** A URL, perhaps after a branch, that is safe to show. The user of an SSH URL is no secret. */
export function shownUrl(heading: string): string {
  return heading.replace(/https?:\/\/.*|[a-z]+:\/\/[^/@]*:[^/@]*@.*/is, redactUrl);
}

function loginOf(settings: RemoteSettings, site: string, userinfo: string | undefined): GitOrigin['login'] {
  const [urlUser, ...urlPassword] = userinfo?.split(':').map((part) => decodePercent(part)) ?? [];
  const user = urlUser ?? settings.text('user');
  const password = urlPassword.length > 0 ? urlPassword.join(':') : settings.text('password');
  if (user === '' && password === '') return undefined;
  if (/[\r\n\0]/.test(user + password)) settings.refuse('its user or password holds a line break');
  if (userinfo === undefined && (user === '' || password === ''))
    settings.refuse("it needs both 'user' and 'password'");
  const isFromSettings = password !== '' && urlPassword.length === 0;
  if (isFromSettings && site.startsWith('http:') && !settings.value('insecure_auth')) {
    settings.refuse("its password would be sent in the clear. Use HTTPS, or set 'insecure_auth'");
  }
  return { site, user, password };
}
