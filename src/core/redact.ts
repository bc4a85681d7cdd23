/** A URL that is safe to show: without its user, password and query, any of which may be a secret. */
export function redactUrl(url: string): string {
  return url.replace(/^([a-z][a-z\d+.-]*:\/\/).*@/is, '$1<redacted>@').replace(/\?.*/s, '?<redacted>');
}
