import { BoundedCache } from '../../core/bounded-cache.js';
import { ValueError } from '../../core/errors.js';
import { didYouMean } from '../../core/suggest.js';
import { compileGlob } from '../../value/glob.js';
import { compileRegex, RegexFlag } from '../../value/regex.js';
import { str } from '../../value/repr.js';
import { type Dict, sequenceOf, type Value } from '../../value/value.js';
import { addressMatcher } from './address.js';
import { parseCompound } from './compound.js';
import { matchesData, type TextTest } from './data-match.js';
import { type Matcher, TargetError } from './matcher.js';
import { expandNodegroups, wordsOf } from './nodegroups.js';

export interface TargetOptions {
  /** The text that separates the keys of a grain or pillar target. */
  readonly delimiter?: string | undefined;
  readonly nodegroups?: Dict | undefined;
  /** The compiler calls this with each top-level key of grains or pillar that the target reads; `*` stands for all. */
  readonly onKey?: ((key: string) => void) | undefined;
}

type TargetCompiler = (expression: Value, options: TargetOptions) => Matcher;
type PatternCompiler = (pattern: string) => (text: string) => boolean;

const PATTERNS_KEPT = 64;
const MOST_PATH_PARTS = 64;

const COMPILERS: ReadonlyMap<string, TargetCompiler> = new Map<string, TargetCompiler>([
  ['glob', globMatcher],
  ['list', listMatcher],
  ['pcre', regexMatcher],
  ['grain', dataMatcher('grains', globPattern)],
  ['grain_pcre', dataMatcher('grains', regexPattern)],
  ['pillar', dataMatcher('pillar', globPattern)],
  ['pillar_pcre', dataMatcher('pillar', regexPattern)],
  ['pillar_exact', dataMatcher('pillar', (pattern) => (text) => text === pattern.toLowerCase())],
  [
    'ipcidr',
    (expression, { onKey }) => {
      for (const grain of ['ipv4', 'ipv6']) onKey?.(grain);
      return addressMatcher(str(expression));
    },
  ],
  ['compound', (expression, options) => compoundMatcher(expression, options, false)],
  ['compound_pillar_exact', (expression, options) => compoundMatcher(expression, options, true)],
  ['nodegroup', (name, options) => compoundMatcher([`N@${str(name)}`], options, false)],
]);

const TYPES_BY_PREFIX: Readonly<Record<string, string>> = {
  G: 'grain',
  P: 'grain_pcre',
  I: 'pillar',
  J: 'pillar_pcre',
  L: 'list',
  E: 'pcre',
  S: 'ipcidr',
};

/** Checks a target once and gives its matcher, or throws a TargetError. `type` is Salt's `tgt_type`. */
export function compileTarget(expression: Value, type: string, options: TargetOptions = {}): Matcher {
  const compile = COMPILERS.get(type);
  if (!compile) throw new TargetError(`There is no target type '${type}'.${didYouMean(type, COMPILERS.keys())}`);
  return compile(expression, options);
}

function globMatcher(expression: Value): Matcher {
  const matches = compileGlob(str(expression));
  return ({ id }) => matches(id);
}

function listMatcher(expression: Value): Matcher {
  const ids = new Set(sequenceOf(expression)?.map(str) ?? str(expression).split(','));
  return ({ id }) => ids.has(id);
}

function regexMatcher(expression: Value): Matcher {
  try {
    const regex = compileRegex(str(expression));
    return ({ id }) => regex.match(id) !== undefined;
  } catch (error) {
    throw error instanceof ValueError ? new TargetError(error.message) : error;
  }
}

function globPattern(pattern: string): (text: string) => boolean {
  return compileGlob(pattern.toLowerCase());
}

/** Salt lowers the whole pattern, which turns `\D` into `\d`; this ignores case instead. */
function regexPattern(pattern: string): (text: string) => boolean {
  try {
    const regex = compileRegex(pattern, RegexFlag.IGNORECASE);
    return (text) => regex.match(text) !== undefined;
  } catch (error) {
    // Splitting at a colon inside the pattern, as in `(?:a|b)`, gives pieces that are not valid.
    if (error instanceof ValueError) return () => false;
    throw error;
  }
}

function dataMatcher(source: 'grains' | 'pillar', compile: PatternCompiler): TargetCompiler {
  return (expression, options) => {
    const [path, delimiter] = [str(expression), options.delimiter || ':'];
    if (!path.includes(delimiter)) {
      throw new TargetError(`The ${source} target '${path}' must have the form key${delimiter}value.`);
    }
    if (Math.max(path.split(delimiter).length, path.split(':').length) > MOST_PATH_PARTS) {
      throw new TargetError(`The ${source} target '${path.slice(0, 40)}…' may have at most ${MOST_PATH_PARTS} parts.`);
    }
    options.onKey?.(path.slice(0, path.indexOf(delimiter)));
    const patterns = new BoundedCache<string, (text: string) => boolean>(PATTERNS_KEPT);
    const test: TextTest = (text, pattern) => {
      const matches = patterns.get(pattern) ?? compile(pattern);
      patterns.set(pattern, matches);
      return matches(text);
    };
    return (candidate) => {
      const data = candidate[source];
      return data && matchesData(data, path, delimiter, test);
    };
  };
}

/** With `exactPillar`, a pillar value must be given in full, so that a minion cannot guess another's piece by piece. */
function compoundMatcher(expression: Value, { nodegroups, onKey }: TargetOptions, exactPillar: boolean): Matcher {
  return parseCompound(expandNodegroups(wordsOf(expression), nodegroups), (word) => {
    const [, prefix, pattern = ''] = /^([GPIJ].?|[LSERTM])@(.+)$/su.exec(word) ?? [];
    if (prefix === undefined) return globMatcher(word);
    const type = TYPES_BY_PREFIX[prefix.charAt(0)];
    if (type === undefined) throw new TargetError(`The target prefix '${prefix}@' is not supported.`);
    const isExact = exactPillar && type.startsWith('pillar');
    return compileTarget(pattern, isExact ? 'pillar_exact' : type, { delimiter: prefix.slice(1), onKey });
  });
}
