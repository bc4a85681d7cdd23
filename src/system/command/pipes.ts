import { closeSync, constants, existsSync, mkdtempSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isExplained } from '../../core/errors.js';
import { type Plumbing, runProgram } from '../../core/process.js';
import { which } from '../which.js';

/**
 * Real pipes for a user's command. Node connects a child through sockets, on which `> /dev/stderr` and
 * `< /dev/stdin` fail. Undefined when they cannot be made, since commands must still run on a full disk.
 */
export async function openPipes(stdin: string | undefined, mergeStderr: boolean): Promise<Plumbing | undefined> {
  const opened: number[] = [];
  const open = (path: string, flags: number): number => {
    opened.push(openSync(path, flags));
    return opened.at(-1) ?? -1;
  };
  let folder: string | undefined;
  try {
    // The folder is private and gone before the command starts. In memory, the input never reaches a disk.
    folder = mkdtempSync(join(existsSync('/dev/shm') ? '/dev/shm' : tmpdir(), 'saltpan-'));
    const [input, output, errors] = [join(folder, 'in'), join(folder, 'out'), join(folder, 'err')];
    await runProgram([which('mkfifo') ?? 'mkfifo', '-m', '666', output, errors], { env: {} });
    if (stdin !== undefined) writeFileSync(input, stdin);
    const ends = (path: string): [number, number] => [
      open(path, constants.O_RDONLY | constants.O_NONBLOCK),
      open(path, constants.O_WRONLY),
    ];
    const [out, err] = [ends(output), mergeStderr ? undefined : ends(errors)];
    const reader = (fd: number): Socket => new Socket({ fd, readable: true, writable: false });
    return {
      stdio: [stdin === undefined ? 'ignore' : open(input, constants.O_RDONLY), out[1], (err ?? out)[1]],
      stdout: reader(out[0]),
      stderr: err && reader(err[0]),
    };
  } catch (error) {
    for (const descriptor of opened) closeSync(descriptor);
    if (isExplained(error)) return undefined;
    throw error;
  } finally {
    if (folder !== undefined) rmSync(folder, { recursive: true, force: true });
  }
}
