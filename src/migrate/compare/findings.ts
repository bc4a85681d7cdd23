import type { Chunk } from '../../tree/state/chunk.js';
import { type Dict, dict } from '../../value/value.js';

const LONGEST_TEXT = 1000;

/** One reason why a minion is not ready. `docs/compare.md` lists the kinds. */
export interface Finding {
  readonly kind:
    | 'argument'
    | 'template'
    | 'not_compared'
    | 'order'
    | 'only_salt'
    | 'only_saltpan'
    | 'unsupported'
    | 'salt_error'
    | 'saltpan_error'
    | 'not_installed'
    | 'no_answer'
    | 'more';
  readonly message: string;
  readonly at?: StatePlace;
  readonly argument?: string;
  /** What each product has. These may be secrets. */
  readonly salt?: string;
  readonly saltpan?: string;
}

export type StatePlace = Pick<Chunk, 'sls' | 'id' | 'module' | 'fun'>;

/** Without `hide`, the values are shown too. */
export function showFinding(finding: Finding, hide?: (text: string) => string): Dict {
  const { kind, message, at, argument, salt, saltpan } = finding;
  const shown = (text: string | undefined): string | null =>
    text === undefined ? null : (hide?.(text) ?? text).slice(0, LONGEST_TEXT);
  return dict({
    kind,
    sls: at?.sls ?? null,
    id: shown(at?.id),
    state: at ? `${at.module}.${at.fun}` : null,
    argument: shown(argument),
    message: shown(message),
    ...(hide || (salt ?? saltpan) === undefined ? {} : { salt: shown(salt), saltpan: shown(saltpan) }),
  });
}

/** Both products follow an error with lines of the file, which by then may have secrets filled in. */
export function withoutExcerpt(error: string): string {
  const [before = ''] = error.split(/\n\s*---|\n\s*\|| in "</, 1);
  const lines = before.trim().split('\n');
  return (before.includes('Traceback (most recent') ? [lines[0], lines.at(-1)] : lines).join(' ').replace(/\s+/g, ' ');
}
