import { basename } from 'node:path';
import { SaltError } from '../../core/errors.js';
import { splitWords } from '../../core/shell-words.js';
import { type Unit, unitWord } from './systemd.js';

const WORD = /(?:"(?:[^"\\]|\\.)*"|'[^']*'|\\.|[^\s"'\\])+/g;
const PYTHON = /^(?:platform-)?python[\d.]*$/;
const CONFIG_FLAG = /^(?:-c|--config(?:-dir)?(?:=|$))(.*)/s;

/** A unit's `ExecStart`, taken apart around the daemon's own program. */
export class StartLine {
  /** This is a path, or a name for `env` to look up. */
  readonly program: string;
  /** The interpreter that the line names for the program, if any. */
  readonly python: string | undefined;
  /** The program's arguments, with the unit's variables filled in. */
  readonly arguments: readonly string[];
  readonly #before: string;
  readonly #after: readonly string[];

  constructor({ name, texts, environment }: Pick<Unit, 'name' | 'texts' | 'environment'>) {
    const lines = texts.flatMap((text) =>
      text
        .replace(/^[ \t]*[#;].*\r?\n/gm, '')
        .replace(/\\\r?\n/g, ' ')
        .split('\n'),
    );
    const line = lines.flatMap((one) => /^\s*ExecStart\s*=(.*)/s.exec(one)?.[1]?.trim() ?? []).at(-1) ?? '';
    const [, prefix = '', rest = ''] = /^([-+!:]*)(.*)/.exec(line) ?? [];
    const written = rest.match(WORD) ?? [];
    const words = written.map((word) => splitWords(word).join(''));
    const at = words.findIndex((word) => !/\s/.test(word) && basename(word) === name);
    if (at === -1) throw new SaltError(`The ExecStart of ${name}.service does not name the program ${name}: ${line}`);
    const pythonAt = words.slice(0, at).findIndex((word) => PYTHON.test(basename(word)));
    this.program = words[at] ?? '';
    this.python = words[pythonAt];
    this.arguments = words.slice(at + 1).flatMap((word) => expand(word, environment));
    this.#before = prefix + [...written.slice(0, pythonAt === -1 ? at : pythonAt), ''].join(' ');
    this.#after = written.slice(at + 1);
  }

  get configFolder(): string | undefined {
    const at = this.arguments.findLastIndex((word) => CONFIG_FLAG.test(word));
    return at === -1 ? undefined : CONFIG_FLAG.exec(this.arguments[at] ?? '')?.[1] || this.arguments[at + 1];
  }

  get forks(): boolean {
    return this.arguments.some((word) => word === '-d' || word === '--daemon');
  }

  /** Returns the line with another command in the program's place. The rest stays as it was written. */
  with(command: readonly string[]): string {
    return this.#before + [...command.map(unitWord), ...this.#after].join(' ');
  }
}

/** As in systemd, `$NAME` alone may become several words, and `${NAME}` stays within its word. */
function expand(word: string, environment: Unit['environment']): string[] {
  if (/^\$\w+$/.test(word)) return splitWords(environment[word.slice(1)] ?? '');
  return [
    word.replace(/\$\{(\w+)\}|\$\$|%%/g, (all, name?: string) => (name ? (environment[name] ?? '') : all.charAt(0))),
  ];
}
