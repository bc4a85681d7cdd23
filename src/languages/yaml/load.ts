import { placeAt, SourceError } from '../../core/source-error.js';
import { Dict, type Value } from '../../value/value.js';
import { type BuildOptions, buildDocument, type Offsets } from './build.js';
import { YamlFault } from './fault.js';

/** Reads YAML as Salt does, or throws a SourceError. Empty text is null, and aliases share one object. */
export function loadYaml(text: string, file: string, options: Omit<BuildOptions, 'offsets'> = {}): Value {
  try {
    return buildDocument(text, options);
  } catch (error) {
    if (!(error instanceof YamlFault)) throw error;
    const place = placeAt(file, text, error.offset);
    throw new SourceError(`Invalid YAML: ${error.message}${noBreakSpaceHint(text, place.line)}`, place);
  }
}

/** Text pasted from a web page may hold no-break spaces, which look like spaces. The fault often shows a line late. */
function noBreakSpaceHint(text: string, line: number): string {
  const lines = text.split('\n', line);
  const found = [line, line - 1].find((number) => lines[number - 1]?.includes('\xa0'));
  return found ? ` Line ${found} has a no-break space (U+00A0), which does not count as a space.` : '';
}

/**
 * The offset of the key or item at a path of keys and indexes, or of its nearest parent. Each call parses the text
 * again, so only errors should use it.
 */
export function locateInYaml(text: string, path: readonly Value[]): number | undefined {
  return yamlLocator(text)(path);
}

/** Gives a `locateInYaml` that parses the text once for any number of paths. */
export function yamlLocator(text: string, yamlex = false): (path: readonly Value[]) => number | undefined {
  const offsets: Offsets = new Map();
  let root: Value = null;
  try {
    root = buildDocument(text, { offsets, yamlex });
  } catch (error) {
    if (!(error instanceof YamlFault)) throw error;
  }
  return (path) => {
    let [node, nearest]: [Value | undefined, number | undefined] = [root, undefined];
    for (const step of path) {
      if (!(node instanceof Dict || Array.isArray(node))) break;
      const offset = offsets.get(node)?.get(step);
      if (typeof offset !== 'number') break;
      nearest = offset;
      node = node instanceof Dict ? node.get(step) : node[Number(step)];
    }
    return nearest;
  };
}
