import { ValueError } from '../core/errors.js';
import { fnmatch } from './glob.js';
import { compileRegex } from './regex.js';

/** Salt's loose rule for allow and deny lists: the same text, a glob, or a regular expression for the whole text. */
export function matchesExpression(text: string, expression: string): boolean {
  if (text === expression || fnmatch(text, expression)) return true;
  try {
    return Boolean(compileRegex(expression).fullmatch(text));
  } catch (error) {
    if (error instanceof ValueError) return false;
    throw error;
  }
}
