import { didYouMean } from '../../core/suggest.js';
import { str } from '../../value/repr.js';
import { type Dict, sequenceOf, type Value } from '../../value/value.js';
import { isOperator } from './compound.js';
import { TargetError } from './matcher.js';

const LONGEST_EXPANSION = 100_000;

/** The words of a compound target, which is text or already a list of words. */
export function wordsOf(expression: Value): string[] {
  return sequenceOf(expression)?.map(str) ?? str(expression).split(/\s+/).filter(Boolean);
}

/** Replaces each `N@name` with that group's definition in parentheses. A minion has no groups, so a master sends this. */
export function expandNodegroups(words: readonly string[], nodegroups: Dict | undefined): string[] {
  const groups = new Map(Array.from(nodegroups ?? [], ([name, definition]) => [str(name), definition]));
  const expanded: string[] = [];

  function add(word: string, within: readonly string[]): void {
    if (expanded.length > LONGEST_EXPANSION) throw new TargetError(`The target has over ${LONGEST_EXPANSION} words.`);
    if (!/^N@./.test(word)) {
      expanded.push(word);
      return;
    }
    const name = word.slice(2);
    const definition = groups.get(name);
    if (definition === undefined) {
      throw new TargetError(`There is no nodegroup '${name}'.${didYouMean(name, groups.keys())}`);
    }
    if (within.includes(name))
      throw new TargetError(`Nodegroups contain each other: ${[...within, name].join(' -> ')}`);
    expanded.push('(');
    for (const inner of definitionWords(definition)) add(inner, [...within, name]);
    expanded.push(')');
  }

  for (const word of words) add(word, []);
  return expanded;
}

/** A definition with no operator, star or prefix is a list of IDs, or a regular expression if it looks like one. */
function definitionWords(definition: Value): string[] {
  const words = definition === null ? [] : wordsOf(definition);
  if (words.some((word) => isOperator(word) || /\*|^[A-Z]@|^[GPIJ].@/.test(word))) return words;
  if (words.length === 0) return ['not', '*'];
  return [`${words.some((word) => /[()[\]{}\\?]/.test(word)) ? 'E' : 'L'}@${words.join(',')}`];
}
