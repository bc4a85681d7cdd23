import { p } from '../../../plugin/params.js';
import { withoutEnding } from '../../../system/files/lines.js';
import { compileRegex, type Regex } from '../../../value/regex.js';
import { stripStart } from '../../../value/strings.js';
import { backupParam } from './replace.js';

export const commentParams = {
  regex: p.str('A regular expression for the start of the line, as it reads without the comment mark'),
  char: p.str('The comment mark').default('#'),
  ...backupParam,
};

/** Recognises, comments and uncomments the lines that a pattern describes. */
export class Commenter {
  readonly #regex: Regex;

  constructor(
    pattern: string,
    private readonly mark: string,
  ) {
    this.#regex = compileRegex(pattern);
  }

  comment(lines: readonly string[]): string[] {
    return this.#regex.mapLines(lines, (line) =>
      this.#isActive(line) && this.#matches(line) ? this.mark + line : line,
    );
  }

  uncomment(lines: readonly string[]): string[] {
    return this.#regex.mapLines(lines, (line) =>
      line.startsWith(this.mark) && this.#matchesIndented(line.slice(this.mark.length))
        ? stripStart(line, this.mark)
        : line,
    );
  }

  hasActive(lines: readonly string[]): boolean {
    return this.#regex.findLine(lines, (line) => this.#isActive(line)) >= 0;
  }

  hasCommented(lines: readonly string[]): boolean {
    return this.#regex.findLine(lines, (line) => this.#isCommented(line)) >= 0;
  }

  /** Whether the line matches and is not commented out, however it is indented. */
  #isActive(line: string): boolean {
    return !line.trimStart().startsWith(this.mark) && this.#matchesIndented(line);
  }

  /** Whether a match follows a comment mark anywhere in the line. */
  #isCommented(line: string): boolean {
    for (let at = line.indexOf(this.mark); at !== -1 && at < line.length; at = line.indexOf(this.mark, at + 1)) {
      if (this.#matchesIndented(line.slice(at + this.mark.length))) return true;
    }
    return false;
  }

  #matches(text: string): boolean {
    return this.#regex.match(`${withoutEnding(text)}\n`) !== undefined;
  }

  #matchesIndented(text: string): boolean {
    return this.#matches(text) || this.#matches(text.replace(/^[ \t]+/, ''));
  }
}
