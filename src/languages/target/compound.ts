import { type Matcher, TargetError } from './matcher.js';

const DEEPEST_NESTING = 100;

export function isOperator(word: string): boolean {
  return /^(?:and|or|not|\(|\))$/.test(word);
}

/** Joins the matchers of single words with `not`, `and`, `or` and parentheses, which bind as they do in Python. */
export function parseCompound(words: readonly string[], term: (word: string) => Matcher): Matcher {
  let at = 0;

  function fault(wanted: string): TargetError {
    const found = at < words.length ? `found '${words[at]}' at word ${at + 1}` : 'it ends';
    const hint = words.some((word) => /^\(.|.\)$/.test(word)) ? ' Put spaces around parentheses.' : '';
    return new TargetError(`Invalid compound target '${words.join(' ')}': expected ${wanted}, but ${found}.${hint}`);
  }

  function take(word: string): boolean {
    if (words[at] !== word) return false;
    at++;
    return true;
  }

  function alternatives(depth: number): Matcher {
    const matchers = [conjunction(depth)];
    while (take('or')) matchers.push(conjunction(depth));
    return decidedBy(true, matchers);
  }

  /** `a not b` is short for `a and not b`. */
  function conjunction(depth: number): Matcher {
    const matchers = [operand(depth)];
    while (take('and') || words[at] === 'not') matchers.push(operand(depth));
    return decidedBy(false, matchers);
  }

  function operand(depth: number): Matcher {
    if (depth > DEEPEST_NESTING)
      throw new TargetError(`The target is nested more than ${DEEPEST_NESTING} levels deep, at word ${at + 1}.`);
    if (take('not')) return negation(operand(depth + 1));
    if (take('(')) {
      const inner = alternatives(depth + 1);
      if (!take(')')) throw fault("'and', 'or' or ')'");
      return inner;
    }
    const word = words[at];
    // `(a or b)` would be read as two globs that match nothing, which hides the mistake.
    if (word === undefined || isOperator(word) || word.startsWith('(')) throw fault('a target');
    at++;
    return term(word);
  }

  const matcher = alternatives(0);
  if (at < words.length) throw fault("'and' or 'or'");
  return matcher;
}

/** One `decisive` answer settles the result. Failing that, one unknown answer leaves the result unknown. */
function decidedBy(decisive: boolean, matchers: readonly Matcher[]): Matcher {
  return (candidate) => {
    let result: boolean | undefined = !decisive;
    for (const matches of matchers) {
      const answer = matches(candidate);
      if (answer === decisive) return decisive;
      if (answer === undefined) result = undefined;
    }
    return result;
  };
}

function negation(matches: Matcher): Matcher {
  return (candidate) => {
    const answer = matches(candidate);
    return answer === undefined ? undefined : !answer;
  };
}
