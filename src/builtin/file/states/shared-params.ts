import { didYouMean, nearestName } from '../../../core/suggest.js';
import { type Params, p } from '../../../plugin/params.js';
import type { StateSite } from '../../../plugin/state.js';
import { fileParam } from '../../../system/files/arguments.js';
import { GLOBAL_ARGUMENTS } from '../../../tree/state/keywords.js';
import { str } from '../../../value/repr.js';
import type { Dict } from '../../../value/value.js';

export const editedFile = { name: fileParam.path('The file') };

export const ownerParams = {
  user: fileParam.account('The owner'),
  group: fileParam.account('The group'),
};

const WINDOWS_ONLY = 'It applies only on Windows.';

export const windowsParams = {
  win_owner: p.ignored(WINDOWS_ONLY),
  win_perms: p.ignored(WINDOWS_ONLY),
  win_deny_perms: p.ignored(WINDOWS_ONLY),
  win_inheritance: p.ignored(WINDOWS_ONLY, true),
  win_perms_reset: p.ignored(WINDOWS_ONLY, false),
};

export const olderOwnerParam = { owner: fileParam.account('An older name for user') };

export const verificationParams = {
  source_hash: fileParam.text(
    'The checksum of a download: a digest, type=digest, or the path or URL of a list of them',
  ),
  source_hash_name: fileParam.text('The name to look for in that list'),
  skip_verify: p.bool('Download without a checksum, once').default(false),
  use_etag: p.bool('Download without a checksum, whenever the server has a new ETag').default(false),
};

export const verify_ssl = p.bool("Check an HTTPS server's certificate").default(true);
export const makedirs = p.bool('Create missing parent folders').default(false);

export const showChangesParam = { show_changes: p.bool('Report the diff').default(true) };

/** Keywords that a state does not know are variables for its template. With no template they are a mistake. */
export function warnOfUnused(variables: Dict, params: Params, site: StateSite): void {
  for (const name of Array.from(variables.keys(), str)) {
    site.warn(
      `The argument '${name}' is unknown and has no effect.${didYouMean(name, [...Object.keys(params), ...GLOBAL_ARGUMENTS])}`,
    );
  }
}

/** Shorter names, such as `port` or `users`, are too often near an argument's by chance. */
const SHORTEST_MISSPELLING = 6;

/** With a template any keyword is accepted, so `requires` or `makedir` would pass as a variable. */
export function warnOfMisspelt(variables: Dict, params: Params, site: StateSite): void {
  for (const name of Array.from(variables.keys(), str)) {
    const meant =
      name.length >= SHORTEST_MISSPELLING && nearestName(name, [...Object.keys(params), ...GLOBAL_ARGUMENTS]);
    if (meant && name !== 'file_mode')
      site.warn(`The argument '${name}' is only a variable for the template. Did you mean '${meant}'?`);
  }
}
