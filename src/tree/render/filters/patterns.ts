import { expectText } from '../../../languages/jinja/python/expect.js';
import { listOf } from '../../../languages/jinja/python/sequences.js';
import { type Native, type NativeTable, native, pure } from '../../../languages/jinja/runtime/native.js';
import { textOf } from '../../../languages/jinja/runtime/objects.js';
import type { TemplateRun } from '../../../languages/jinja/runtime/run.js';
import { matchesExpression } from '../../../value/expression-match.js';
import { compileRegex, escapeRegex, type Regex, RegexFlag } from '../../../value/regex.js';
import { Tuple, truthy, type Value } from '../../../value/value.js';

/** A search that cannot take more steps than this is not worth the cost of timing it. */
const FEW_STEPS = 10_000_000;

/** Gives an upper bound: each repeat can stop anywhere in the text, and a repeated group can do so on every turn. */
function mostSteps(pattern: string, text: string): number {
  if (/\)\s*[*+{#]/.test(pattern)) return Number.POSITIVE_INFINITY;
  const count = (marks: RegExp): number => pattern.match(marks)?.length ?? 0;
  return (text.length + 1) ** (1 + count(/[*+{]/g)) * 2 ** count(/[|?]/g);
}

/** Nothing else can interrupt a search, and some patterns backtrack for years. */
function timed<T>(run: TemplateRun, pattern: string, text: string, search: () => T): T {
  if (mostSteps(pattern, text) <= FEW_STEPS) return search();
  let found: T | undefined;
  run.searchLimit.run(() => {
    found = search();
  });
  return found as T;
}

function applying(extra: string, apply: (regex: Regex, text: string, ...rest: Value[]) => Value): Native<TemplateRun> {
  return native(`txt rgx ${extra} ignorecase? multiline?`, (run, txt, rgx, ...rest) => {
    const [ignoreCase, multiline] = rest.slice(extra === '' ? 0 : 1);
    const flags = (truthy(ignoreCase) ? RegexFlag.IGNORECASE : 0) | (truthy(multiline) ? RegexFlag.MULTILINE : 0);
    const [regex, text] = [compileRegex(expectText(rgx), flags), expectText(txt)];
    return timed(run, regex.pattern, text, () => apply(regex, text, ...rest));
  });
}

/** Makes a filter that gives a match's groups, or the whole match if there are none. */
function finding(method: 'search' | 'match'): Native<TemplateRun> {
  return applying('', (regex, text) => {
    const match = regex[method](text);
    return match ? new Tuple(match.groups.length > 0 ? match.groups : [match.text]) : null;
  });
}

export const matchesPattern: Native<TemplateRun> = applying('', (regex, text) => regex.match(text) !== undefined);

/** Salt's filters that take a regular expression. */
export const PATTERN_FILTERS: NativeTable<TemplateRun> = {
  check_whitelist_blacklist: native('value whitelist? blacklist?', (run, value, allowed = null, denied = null) => {
    const isListed = (list: Value): boolean =>
      (textOf(list) === undefined ? listOf(list) : [list]).some((entry) => {
        const [pattern, text] = [expectText(entry), expectText(value)];
        return timed(run, pattern, text, () => matchesExpression(text, pattern));
      });
    return !(truthy(denied) && isListed(denied)) && (!truthy(allowed) || isListed(allowed));
  }),
  regex_escape: pure('value', (text) => escapeRegex(expectText(text))),
  regex_match: finding('match'),
  regex_replace: applying('val', (regex, text, replacement = null) => regex.sub(expectText(replacement), text)),
  regex_search: finding('search'),
};
