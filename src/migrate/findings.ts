import { type Dict, dict } from '../value/value.js';

/** `unjudged` is what only a real run can settle. */
export type Level = 'blocker' | 'warning' | 'unjudged';

export type Kind =
  'option' | 'renderer' | 'state' | 'argument' | 'function' | 'beacon' | 'jinja' | 'python' | 'yaml' | 'file';

export interface Verdict {
  readonly level: Level;
  readonly kind: Kind;
  readonly message: string;
}

export interface Place {
  readonly file: string;
  /** Absent where the whole file or folder is meant. */
  readonly line?: number | undefined;
}

/** Records a verdict, if there is one, against a line of the file that is being read. */
export type Note = (verdict: Verdict | undefined, line?: number) => void;

export function blocker(kind: Kind, message: string): Verdict {
  return { level: 'blocker', kind, message };
}

export function warning(kind: Kind, message: string): Verdict {
  return { level: 'warning', kind, message };
}

export function unjudged(kind: Kind, message: string): Verdict {
  return { level: 'unjudged', kind, message };
}

/** Turns a blocker into a warning, for something that may never be reached. */
export function softened(verdict: Verdict | undefined, why: string): Verdict | undefined {
  return verdict?.level === 'blocker' ? warning(verdict.kind, `${verdict.message} ${why}`) : verdict;
}

export class Findings {
  readonly #all = new Map<string, Verdict & Place>();

  about(file: string): Note {
    return (verdict, line) => {
      if (verdict) this.#all.set(JSON.stringify([file, line, verdict.message]), { ...verdict, file, line });
    };
  }

  /** In order of file and line. */
  list(level: Level): Dict[] {
    return [...this.#all.values()]
      .filter((finding) => finding.level === level)
      .sort((a, b) => Number(a.file > b.file) - Number(a.file < b.file) || (a.line ?? 0) - (b.line ?? 0))
      .map(({ kind, message, file, line = null }) => dict({ kind, message, file, line }));
  }
}
