import { CommandError } from '../../../core/errors.js';
import { TimeLimit } from '../../../core/time-limit.js';

const LIMIT_SECONDS = 5;

/** What tar's `--transform` does to members' names, and to what their symbolic links lead to. */
export interface Transform {
  readonly name: (name: string) => string;
  readonly linkTarget: (target: string) => string;
}

/** Reads one sed replacement, such as `s/^app-[0-9.]*\//app\//`, with the flags g, i, x and S. */
export function parseTransform(expression: string): Transform {
  const parts = /^s([^\w\\])((?:\\.|(?!\1)[^\\])+)\1((?:\\.|(?!\1)[^\\])*)\1([gixS]*)$/.exec(expression);
  const [, , pattern = '', replacement = '', flags = ''] = parts ?? [];
  const regex = parts && compile(pattern, flags);
  if (!regex || !fits(replacement, regex)) {
    throw new CommandError(
      `The tar option --transform=${expression} is not supported. Use s/OLD/NEW/ with g, i, x or S.`,
    );
  }
  const substitute = (...groups: unknown[]): string =>
    replacement.replace(/&|\\(.)/g, (_, sign = '0') => (/\d/.test(sign) ? String(groups[Number(sign)] ?? '') : sign));
  const refusal = `The tar option --transform=${expression} took longer than the limit of ${LIMIT_SECONDS} seconds for one name`;
  // Only a repeated group can stall on text as short as a name.
  const limit = /\)[*+{]/.test(regex.source) ? new TimeLimit(LIMIT_SECONDS * 1000, refusal) : undefined;
  const name = (text: string): string => {
    let renamed = text;
    const rename = (): void => {
      renamed = text.replace(regex, substitute);
    };
    if (limit) limit.runRepeatable(rename);
    else rename();
    return renamed;
  };
  return { name, linkTarget: flags.includes('S') ? (target) => target : name };
}

/** Whether each backslash in the replacement comes before a sign, or the number of one of the pattern's groups. */
function fits(replacement: string, { source }: RegExp): boolean {
  const groups = new RegExp(`${source}|`).exec('')?.length ?? 0;
  return [...replacement.matchAll(/\\(.)/g)].every(
    ([, sign = '']) => !/[a-zA-Z\d]/.test(sign) || Number(sign) < groups,
  );
}

/** In a basic expression, the signs for groups, choices and most repeats count only after a backslash. */
function compile(pattern: string, flags: string): RegExp | undefined {
  if (/\[[:=.][^\]]*[:=.]\]|\[\^?\]|\\[<>`']/.test(pattern)) return undefined;
  const swap = (token: string, escaped?: string, bare?: string): string => escaped ?? (bare ? `\\${bare}` : token);
  const source = flags.includes('x') ? pattern : pattern.replace(/\[[^\]]+\]|\\([(){}|+?])|\\.|([(){}|+?])/g, swap);
  try {
    return new RegExp(source, flags.replace(/[xS]/g, ''));
  } catch {
    return undefined;
  }
}
