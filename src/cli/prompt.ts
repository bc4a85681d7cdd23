import { readSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { Writable } from 'node:stream';
import { isatty } from 'node:tty';
import { UsageError } from './flags/flags.js';

const NEWLINE = 10;

/** Asks on the terminal. Without one, it takes the next line of standard input. */
export async function prompt(question: string, echo: 'shown' | 'hidden', signal: AbortSignal): Promise<string> {
  const answer = isatty(0) ? await fromTerminal(question, echo, signal) : nextLine();
  signal.throwIfAborted();
  if (answer === undefined) throw new UsageError(`The input ended before the ${question.replace(/: $/, '')}.`);
  return answer;
}

function fromTerminal(question: string, echo: 'shown' | 'hidden', signal: AbortSignal): Promise<string | undefined> {
  const output = echo === 'shown' ? process.stderr : new Writable({ write: (_chunk, _encoding, done) => done() });
  const reader = createInterface({ input: process.stdin, output, terminal: true, historySize: 0, signal });
  if (echo === 'hidden') process.stderr.write(question);
  return new Promise<string | undefined>((resolve) => {
    // The terminal is raw, so Ctrl-C arrives as a key.
    reader.on('SIGINT', () => process.kill(process.pid, 'SIGINT')).on('close', () => resolve(undefined));
    reader.question(question, resolve);
  }).finally(() => {
    reader.close();
    if (echo === 'hidden') process.stderr.write('\n');
  });
}

/** Input is read a byte at a time, so that the rest is left for the next question. */
function nextLine(): string | undefined {
  const [byte, bytes]: [Buffer, number[]] = [Buffer.alloc(1), []];
  while (bytes.at(-1) !== NEWLINE && readSync(0, byte) > 0) bytes.push(byte.readUInt8());
  if (bytes.length === 0) return undefined;
  return Buffer.from(bytes)
    .toString()
    .replace(/\r?\n$/, '');
}
