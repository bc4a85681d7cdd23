import { ArgumentError, CommandError } from '../../../core/errors.js';
import { runProgram } from '../../../core/process.js';
import { Param } from '../../../plugin/params.js';
import { str } from '../../../value/repr.js';
import type { Value } from '../../../value/value.js';

/** The attributes that chattr can change. Others, such as `e` for extents, are the file system's own business. */
const SETTABLE = /[aAcCdDijPsStTu]/g;

function toLetters(value: Value): string {
  if (/^[aAcCdDeijPsStTu]*$/.test(str(value))) return str(value);
  throw new ArgumentError('must be made of the letters aAcCdDeijPsStTu');
}

export function attributeLetters(doc: string): Param<string> {
  return new Param(doc, 'text', toLetters);
}

async function run(argv: readonly string[]): Promise<string> {
  const { retcode, stdout, stderr } = await runProgram(argv);
  if (retcode !== 0) throw new CommandError(stderr.toString().trim() || `${argv[0]} failed`);
  return stdout.toString();
}

/** A file's Linux attributes, as the letters that lsattr shows. */
export async function readAttributes(path: string): Promise<string> {
  const [flags = ''] = (await run(['lsattr', '-d', '--', path])).split(' ', 1);
  return flags.replaceAll('-', '');
}

/** The arguments for chattr that turn one set of attributes into the other; none if they agree. */
export function attributeChanges(present: string, wanted: string): string[] {
  const [added, removed] = [lacking(present, wanted), lacking(wanted, present)];
  return [...(added ? [`+${added}`] : []), ...(removed ? [`-${removed}`] : [])];
}

function lacking(letters: string, from: string): string {
  return (from.match(SETTABLE) ?? []).filter((letter) => !letters.includes(letter)).join('');
}

/** `path` must be absolute. */
export async function changeAttributes(path: string, changes: readonly string[]): Promise<void> {
  if (changes.length > 0) await run(['chattr', ...changes, path]);
}
