import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { unlessMissing } from '../../config/expand-glob.js';
import { SaltError } from '../../core/errors.js';
import { runProgram } from '../../core/process.js';
import { splitWords } from '../../core/shell-words.js';

/** Drop-ins apply in the order of their names, and this one must come after an operator's `override.conf`. */
export const DROP_IN = 'zz-saltpan.conf';
const PROPERTIES = 'LoadState,ActiveState,MainPID,FragmentPath,DropInPaths,Environment,EnvironmentFiles';
const LOG_LINES = 5;

/** What systemd has loaded for one service. */
export interface Unit {
  readonly name: string;
  /** `loaded`, `not-found`, `masked` and so on. */
  readonly loadState: string;
  readonly isActive: boolean;
  /** This is 0 while nothing runs. */
  readonly pid: number;
  /** The text of the unit's file and of each drop-in but ours, in the order that they apply. */
  readonly texts: readonly string[];
  readonly environment: Readonly<Record<string, string>>;
}

export async function systemctl(words: readonly string[], signal?: AbortSignal): Promise<string> {
  const { retcode, stdout, stderr } = await runProgram(['systemctl', ...words], { signal });
  if (retcode === 0) return stdout.toString();
  throw new SaltError(`'systemctl ${words.join(' ')}' failed: ${stderr.toString().trim().split('\n')[0]}`);
}

export async function showUnit(name: string): Promise<Unit> {
  const lines = (await systemctl(['show', `--property=${PROPERTIES}`, `${name}.service`])).split('\n');
  const all = (key: string): string[] =>
    lines.filter((line) => line.startsWith(`${key}=`)).map((line) => line.slice(key.length + 1));
  const one = (key: string): string => all(key)[0] ?? '';
  const read = (path: string): string => unlessMissing(() => readFileSync(path, 'utf8')) ?? '';
  const dropIns = one('DropInPaths').split(' ');
  const fromFiles = all('EnvironmentFiles')
    .flatMap((entry) => read(entry.replace(/ \(ignore_errors=\w+\)$/, '')).split('\n'))
    .map((line) => line.trim().replace(/^(\w+=)(["'])(.*)\2$/, '$1$3'));
  const variables = [...splitWords(one('Environment')), ...fromFiles].map((text) => /^(\w+)=(.*)/s.exec(text));
  return {
    name,
    loadState: one('LoadState'),
    isActive: one('ActiveState') === 'active',
    pid: Number(one('MainPID')),
    texts: [one('FragmentPath'), ...dropIns.filter((path) => basename(path) !== DROP_IN)].map(read),
    environment: Object.fromEntries(variables.flatMap((match) => (match ? [[match[1], match[2]]] : []))),
  };
}

/** Returns the last lines that the service's own processes have written since that time. */
export async function lastWords(name: string, sinceMs: number): Promise<string[]> {
  const filter = [`--since=@${Math.floor(sinceMs / 1000)}`, `_SYSTEMD_UNIT=${name}.service`];
  const { stdout } = await runProgram(['journalctl', '--quiet', '--output=cat', `--lines=${LOG_LINES}`, ...filter]);
  return stdout.toString().split('\n').filter(Boolean);
}

/** Returns the text as one word of an `Exec` line. */
export function unitWord(text: string): string {
  return /^[\w@+=:,./-]+$/.test(text) ? text : `"${text.replace(/["\\]/g, '\\$&').replace(/[%$]/g, '$&$&')}"`;
}
