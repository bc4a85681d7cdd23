import { isAbsolute, resolve } from 'node:path';
import { ConfigError } from '../../../core/errors.js';
import { fnmatch } from '../../../value/glob.js';
import { compileRegex } from '../../../value/regex.js';
import { str } from '../../../value/repr.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../../../value/value.js';
import { type Beacon, type BeaconHost, knownSettings, requiredMapping } from './beacon.js';
import { WatchedTree } from './watched-tree.js';

const DEFAULT_MASK = ['create', 'delete', 'modify'];
const VISIBLE = [...DEFAULT_MASK, 'attrib', 'close_write', 'delete_self', 'moved_from', 'moved_to'];

/** This beacon reports changes to files and folders. */
export function openInotify(given: Dict, host: BeaconHost): Beacon {
  const watches: { tree: WatchedTree; mask: readonly string[] }[] = [];
  const close = (): void => {
    for (const { tree } of watches) tree.close();
  };
  try {
    for (const [key, own] of requiredMapping(knownSettings(given, ['files', 'coalesce'], host), 'files')) {
      if (!isAbsolute(str(key))) throw new ConfigError(`The path '${str(key)}' must be absolute.`);
      const settings = knownSettings(own, ['mask', 'recurse', 'auto_add', 'exclude'], host);
      const mask = (sequenceOf(settings.get('mask')) ?? [settings.get('mask') ?? DEFAULT_MASK].flat()).map(str);
      for (const kind of mask) if (!VISIBLE.includes(kind)) host.warn(`'${kind}' in a mask is never reported.`);
      const tests = (sequenceOf(settings.get('exclude')) ?? []).map(exclusion);
      const tree = new WatchedTree(resolve(str(key)), {
        recurse: truthy(settings.get('recurse')),
        autoAdd: truthy(settings.get('auto_add')),
        excludes: (path) => tests.some((test) => test(path)),
      });
      watches.push({ tree, mask });
    }
  } catch (error) {
    close();
    throw error;
  }
  const poll: Beacon['poll'] = () =>
    watches.flatMap(({ tree, mask }) =>
      tree
        .changes()
        .filter(({ kind }) => mask.includes(kind))
        .map(({ watched, path, kind, isFolder }) => ({
          tag: watched,
          data: dict({ path, change: `IN_${kind.toUpperCase()}${isFolder ? '|IN_ISDIR' : ''}` }),
        })),
    );
  return { poll, close, discard: () => void poll() };
}

/** An exclusion is the start of a path, a glob, or a pattern marked `regex: True`. */
function exclusion(item: Value): (path: string) => boolean {
  const [[key, options] = [item, null]] = item instanceof Dict ? item : [];
  const text = str(key);
  if (options instanceof Dict && truthy(options.get('regex'))) {
    const regex = compileRegex(text);
    return (path) => regex.search(path) !== undefined;
  }
  return (path) => (text.includes('*') ? fnmatch(path, text) : path.startsWith(text));
}
