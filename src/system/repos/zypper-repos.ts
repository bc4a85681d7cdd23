import { ArgumentError } from '../../core/errors.js';
import { mappingOf } from '../../plugin/perform.js';
import { isOn } from '../../plugin/switch-param.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { refreshRepos } from '../packages/zypper.js';
import { repoFileStore, written } from './repo-files.js';
import type { Removal, RepoChange, RepoStore } from './store.js';

const files = repoFileStore({
  program: 'zypper',
  folder: '/etc/zypp/repos.d',
  validId: /^[^\s./[\]][^\0\n\r/[\]]*$/,
  idRule: "is one line without '/' or brackets that does not start with '.'",
});

/** The options that Salt's arguments stand for. */
const OPTION_NAMES: ReadonlyMap<Value, string> = new Map([
  ['cache', 'keeppackages'],
  ['url', 'baseurl'],
  ['mirrorlist', 'baseurl'],
]);

const SPECIAL_VALUES: ReadonlyMap<Value, Value> = new Map(Object.entries({ 0: false, 1: true, NONE: null }));

function typed(record: Value): Dict {
  const entries = Array.from(mappingOf(record));
  return new Dict(
    entries.map(([key, text]) => [key, SPECIAL_VALUES.has(text) ? (SPECIAL_VALUES.get(text) ?? null) : text]),
  );
}

/** zypper ignores indentation, so it would take a further line such as `gpgcheck=0` for an option. */
function checkLines(key: Value, value: Value): void {
  const [, ...further] = written(value).split('\n');
  if (further.every((line) => /^[a-z][\w+.-]*:\//i.test(line))) return;
  throw new ArgumentError(`With zypper, '${str(key)}' must be one line, or a URL on each line`);
}

function recordOf(alias: Value, record: Value): Dict {
  const shown = typed(record).set('alias', alias);
  for (const key of ['file', 'comments']) shown.delete(key);
  return shown;
}

export const zypperRepos: RepoStore = {
  givesBareRecord: true,
  list: (request) => new Dict(Array.from(files.list(request), ([alias, record]) => [alias, recordOf(alias, record)])),
  find(ctx, alias, request): Dict | undefined {
    const record = files.find(ctx, alias, request);
    return record && recordOf(alias, record);
  },
  planChange(ctx, alias, request): RepoChange | undefined {
    if (request.copr !== null) throw new ArgumentError("The argument 'copr' is not supported with zypper.");
    const kwargs = new Dict(Array.from(request.kwargs, ([key, value]) => [OPTION_NAMES.get(key) ?? key, value]));
    for (const [key, value] of kwargs) checkLines(key, value);
    const importsKeys = isOn(kwargs.get('gpgautoimport') ?? false);
    kwargs.delete('gpgautoimport');
    const isNew = !files.find(ctx, alias, request);
    if (request.refresh !== null || (isNew && !kwargs.has('autorefresh')))
      kwargs.set('autorefresh', request.refresh ?? false);
    const enabled = request.enabled ?? (isNew && request.disabled === null ? true : null);
    const change = files.planChange(ctx, alias, { ...request, enabled, kwargs });
    if (!change) return undefined;
    const differences =
      change.differences && Array.from(change.differences, ([key, pair]) => [key, typed(pair)] as const);
    const importKeys = async (): Promise<unknown> =>
      zypperRepos.find(ctx, alias, request)?.get('enabled') !== false &&
      refreshRepos(ctx, { gpgautoimport: true }, [alias]);
    return {
      differences: differences && new Dict(differences),
      write: change.write,
      finish: importsKeys ? importKeys : undefined,
    };
  },
  planRemoval(ctx, alias, request): Removal | undefined {
    const remove = files.planRemoval(ctx, alias, request);
    const message = `Repository '${str(files.find(ctx, alias, request)?.get('name') ?? alias)}' has been removed.`;
    return remove && (() => remove().then(() => new Dict([[alias, true]]).update(dict({ message }))));
  },
};
