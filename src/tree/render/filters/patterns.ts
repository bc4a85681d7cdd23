import { expectText } from '../../../languages/jinja/python/expect.js';
import { listOf } from '../../../languages/jinja/python/sequences.js';
import { type Native, type NativeTable, pure } from '../../../languages/jinja/runtime/native.js';
import { textOf } from '../../../languages/jinja/runtime/objects.js';
import type { TemplateRun } from '../../../languages/jinja/runtime/run.js';
import { matchesExpression } from '../../../value/expression-match.js';
import { compileRegex, escapeRegex, type Regex, RegexFlag } from '../../../value/regex.js';
import { Tuple, truthy, type Value } from '../../../value/value.js';

function applying(extra: string, apply: (regex: Regex, text: string, ...rest: Value[]) => Value): Native<TemplateRun> {
  return pure(`txt rgx ${extra} ignorecase? multiline?`, (txt, rgx, ...rest) => {
    const [ignoreCase, multiline] = rest.slice(extra === '' ? 0 : 1);
    const flags = (truthy(ignoreCase) ? RegexFlag.IGNORECASE : 0) | (truthy(multiline) ? RegexFlag.MULTILINE : 0);
    return apply(compileRegex(expectText(rgx), flags), expectText(txt), ...rest);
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
  check_whitelist_blacklist: pure('value whitelist? blacklist?', (value, allowed = null, denied = null) => {
    const isListed = (list: Value): boolean =>
      (textOf(list) === undefined ? listOf(list) : [list]).some((entry) =>
        matchesExpression(expectText(value), expectText(entry)),
      );
    return !(truthy(denied) && isListed(denied)) && (!truthy(allowed) || isListed(allowed));
  }),
  regex_escape: pure('value', (text) => escapeRegex(expectText(text))),
  regex_match: finding('match'),
  regex_replace: applying('val', (regex, text, replacement = null) => regex.sub(expectText(replacement), text)),
  regex_search: finding('search'),
};
