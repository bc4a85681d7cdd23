export interface SaltLocation {
  readonly saltenv: string;
  readonly path: string;
}

const SCHEME = 'salt://';
const ENVIRONMENT_QUERY = '?saltenv=';

/** Where a `salt://path?saltenv=name` URL points, or undefined for any other kind of source. */
export function parseSaltUrl(url: string, defaultSaltenv: string): SaltLocation | undefined {
  if (!url.startsWith(SCHEME)) return undefined;
  const resource = url.slice(SCHEME.length);
  // A leading bar marks a path that is taken literally, question marks and all.
  const query = resource.startsWith('|')
    ? resource.lastIndexOf(ENVIRONMENT_QUERY)
    : resource.indexOf(ENVIRONMENT_QUERY);
  const path = (query === -1 ? resource : resource.slice(0, query)).replace(/^\|?\/*/, '');
  return { path, saltenv: (query !== -1 && resource.slice(query + ENVIRONMENT_QUERY.length)) || defaultSaltenv };
}
