import { ArgumentError } from '../../../core/errors.js';
import { sourcesParam, targetParams, targetsOf } from '../../../system/packages/params.js';
import { equal } from '../../../value/compare.js';
import { str } from '../../../value/repr.js';
import { Dict, type Value } from '../../../value/value.js';

const NAMING: readonly Value[] = ['name', 'version', 'pkgs', 'sources'];

function settingsOf(args: Dict): Dict {
  return new Dict([...args].filter(([key]) => !NAMING.includes(key)));
}

/** Each package's version or file. A state with a slot or a fault in its arguments has none, and runs alone. */
function wantedBy(args: Dict): Dict | undefined {
  if (str(args).includes('__slot__:')) return undefined;
  try {
    const targets = targetsOf({
      name: str(args.get('name') ?? ''),
      version: targetParams.version.coerce(args.get('version') ?? null),
      pkgs: targetParams.pkgs.coerce(args.get('pkgs') ?? null),
      sources: sourcesParam.coerce(args.get('sources') ?? null),
    });
    return new Dict(targets.map(({ name, version, source }) => [name, source ?? version]));
  } catch (error) {
    if (error instanceof ArgumentError) return undefined;
    throw error;
  }
}

/** Two states become one if they differ only in their packages, and do not want one package in two versions. */
export function aggregatePackages(first: Dict, other: Dict): Dict | undefined {
  if (!equal(settingsOf(first), settingsOf(other)) || first.has('sources') !== other.has('sources')) return undefined;
  const [ours, theirs] = [wantedBy(first), wantedBy(other)];
  if (!ours || !theirs || [...theirs].some(([name, wanted]) => ours.has(name) && ours.get(name) !== wanted)) {
    return undefined;
  }
  const all = Array.from(ours.update(theirs), ([name, wanted]) =>
    wanted === null ? name : new Dict([[name, wanted]]),
  );
  return settingsOf(first)
    .set('name', first.get('name') ?? null)
    .set(first.has('sources') ? 'sources' : 'pkgs', all);
}
