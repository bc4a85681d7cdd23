/** A step is `*`, or a test of one code point. */
type GlobStep = '*' | ((code: number) => boolean);

/** Whether the text holds a character that is special in a shell pattern. */
export function isGlob(text: string): boolean {
  return /[*?[]/.test(text);
}

/** Python's `fnmatch.fnmatchcase`: `*` also matches `/` and a leading dot, and there is no escape character. */
export function fnmatch(name: string, pattern: string): boolean {
  return compileGlob(pattern)(name);
}

/** Compiles a pattern of `fnmatch` for many names. A test takes at most (name length × pattern length) steps. */
export function compileGlob(pattern: string): (name: string) => boolean {
  if (pattern === '*') return () => true;
  if (!isGlob(pattern)) return (name) => name === pattern;
  const steps = parseSteps(Array.from(pattern));
  return (name) => matchSteps(steps, name);
}

function parseSteps(chars: readonly string[]): GlobStep[] {
  const steps: GlobStep[] = [];
  const lastBracket = chars.lastIndexOf(']');
  for (let at = 0; at < chars.length; at++) {
    const char = chars[at];
    const negated = chars[at + 1] === '!';
    const first = at + (negated ? 2 : 1);
    if (char === '*') steps.push('*');
    else if (char === '?') steps.push(() => true);
    else if (char === '[' && first < lastBracket) {
      at = chars.indexOf(']', first + 1);
      steps.push(characterClass(chars.slice(first, at), negated));
    } else {
      const wanted = codeOf(char);
      steps.push((code) => code === wanted);
    }
  }
  return steps;
}

function characterClass(members: readonly string[], negated: boolean): GlobStep {
  const ranges: [number, number][] = [];
  for (let at = 0; at < members.length; at++) {
    const low = codeOf(members[at]);
    if (members[at + 1] === '-' && at + 2 < members.length) at += 2;
    ranges.push([low, codeOf(members[at])]);
  }
  return (code) => ranges.some(([low, high]) => code >= low && code <= high) !== negated;
}

function codeOf(char: string | undefined): number {
  return char?.codePointAt(0) ?? 0;
}

function matchSteps(steps: readonly GlobStep[], name: string): boolean {
  const after = (at: number): number => at + ((name.codePointAt(at) ?? 0) > 0xffff ? 2 : 1);
  let [step, at] = [0, 0];
  // Only the latest star ever needs to take more text.
  let [afterStar, starEnd] = [-1, 0];
  while (at < name.length) {
    const current = steps[step];
    if (current === '*') {
      afterStar = ++step;
      starEnd = at;
    } else if (current?.(name.codePointAt(at) ?? 0)) {
      step++;
      at = after(at);
    } else if (afterStar === -1) return false;
    else {
      step = afterStar;
      at = starEnd = after(starEnd);
    }
  }
  while (steps[step] === '*') step++;
  return step === steps.length;
}
