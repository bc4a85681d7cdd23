/** A URL that is safe to show: without its user, password and query, any of which may be a secret. */
export function redactUrl(url: string): string {
  return url.replace(/^([a-z][a-z\d+.-]*:\/\/).*@/is, '$1<redacted>@').replace(/\?.*/s, '?<redacted>');
}

/** A URL's scheme, host and port, for the log. The path of a webhook or a signed download is a secret too. */
export function originOfUrl(url: string): string {
  return URL.canParse(url) ? new URL(url).origin : 'an invalid URL';
}
