import { type Dict, dict } from '../value/value.js';

/** `unjudged` is what only a real run can settle. */
export type Level = 'blocker' | 'warning' | 'unjudged';

export type FindingKind =
  'option' | 'renderer' | 'state' | 'argument' | 'function' | 'beacon' | 'jinja' | 'python' | 'yaml' | 'file';

export interface MigrationFinding {
  readonly level: Level;
  readonly kind: FindingKind;
  readonly message: string;
}

export interface FileLine {
  readonly file: string;
  /** There is no line where the whole file or folder is meant. */
  readonly line?: number | undefined;
}

/** Records a finding, if there is one, against a line of the file that is being read. */
export type Note = (finding: MigrationFinding | undefined, line?: number) => void;

export function blocker(kind: FindingKind, message: string): MigrationFinding {
  return { level: 'blocker', kind, message };
}

export function warning(kind: FindingKind, message: string): MigrationFinding {
  return { level: 'warning', kind, message };
}

export function unjudged(kind: FindingKind, message: string): MigrationFinding {
  return { level: 'unjudged', kind, message };
}

/** Turns a blocker into a warning, for something that may never be reached. */
export function softened(finding: MigrationFinding | undefined, why: string): MigrationFinding | undefined {
  return finding?.level === 'blocker' ? warning(finding.kind, `${finding.message} ${why}`) : finding;
}

export class MigrationFindings {
  readonly #all = new Map<string, MigrationFinding & FileLine>();

  about(file: string): Note {
    return (finding, line) => {
      if (finding) this.#all.set(JSON.stringify([file, line, finding.message]), { ...finding, file, line });
    };
  }

  /** Findings are listed in order of file and line. */
  list(level: Level): Dict[] {
    return [...this.#all.values()]
      .filter((finding) => finding.level === level)
      .sort((a, b) => Number(a.file > b.file) - Number(a.file < b.file) || (a.line ?? 0) - (b.line ?? 0))
      .map(({ kind, message, file, line = null }) => dict({ kind, message, file, line }));
  }
}
