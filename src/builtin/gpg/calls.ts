// The arguments and the forms of result that the gpg functions share.
import { resolve } from 'node:path';
import { ArgumentError, CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { Outcome } from '../../plugin/function.js';
import { type Param, p } from '../../plugin/params.js';
import { safe } from '../../system/command/tool.js';
import { fileParam } from '../../system/files/arguments.js';
import { isFile, statOf } from '../../system/files/inspect.js';
import { followLinks } from '../../system/files/paths.js';
import { replaceFile } from '../../system/files/replace-file.js';
import { str } from '../../value/repr.js';
import { type Dict, dict, truthy, type Value } from '../../value/value.js';
import type { GpgResult } from './gnupg.js';

const PRIVATE_MODE = 0o600;

export const keyid = p.str("The key's ID").optional();
export const text = p.any('The data').default(null);
export const filename = fileParam.path('A file with the data, in place of text').optional();
export const output = fileParam.path('Write the result to this file').optional();
export const bare = p.bool('Return only the result, or False').default(false);
export const use_passphrase = p.bool("Use the pillar's gpg_passphrase for the secret key").default(false);
export const ids = (doc: string): Param<string[]> => safe.list(safe.operand(doc), ',').default(null);

/** A result whose `res` decides the exit status. */
export function answer(result: Dict): Outcome {
  return new Outcome(result, result.get('res') ? 0 : 1);
}

export function passphraseOf(ctx: Context, wanted: boolean): string | undefined {
  if (!wanted) return undefined;
  const secret = ctx.pillar.get('gpg_passphrase') ?? null;
  if (!truthy(secret)) throw new CommandError('gpg_passphrase not available in pillar.');
  if (/[\n\r\0]/.test(str(secret))) throw new CommandError("The pillar's gpg_passphrase must be a single line.");
  return str(secret);
}

/** gpg's operand and standard input for the data. It reads a file itself, which may be large. */
export function dataOf(a: { text: Value; filename: string | null }): { file: string; stdin?: Buffer } {
  if (truthy(a.text) === !!a.filename) {
    throw new ArgumentError(
      a.filename ? 'filename and text are mutually exclusive.' : 'filename or text must be passed.',
    );
  }
  if (!a.filename) return { file: '-', stdin: Buffer.from(a.text instanceof Uint8Array ? a.text : str(a.text)) };
  if (!isFile(a.filename)) throw new CommandError(`The file ${a.filename} does not exist.`);
  return { file: resolve(a.filename) };
}

/** A secret is never left in a file that everyone can read. */
export function save(path: string, bytes: Buffer, secret: boolean): Promise<void> {
  const old = statOf(path);
  const isOpen = !old || (old.mode & 0o007) !== 0;
  return replaceFile(followLinks(path), bytes, secret && isOpen ? { mode: PRIVATE_MODE } : {});
}

/** The result of exporting, encrypting or decrypting. */
export async function deliver(
  what: string,
  a: { output: string | null; bare: boolean },
  made: Buffer | string,
  secret: boolean,
): Promise<Value> {
  if (a.output) await save(a.output, Buffer.from(made), secret);
  if (a.bare) return a.output && typeof made !== 'string' ? Buffer.of() : made;
  return dict({ res: true, comment: a.output ? `${what} data has been written to ${a.output}` : made });
}

export function undelivered(ctx: Context, a: { bare: boolean }, { messages }: GpgResult): Outcome {
  if (a.bare) ctx.log.error(messages);
  return new Outcome(!a.bare && dict({ res: false, comment: messages }), 1);
}
