// Node connects a child through sockets, on which `> /dev/stderr` and `< /dev/stdin` fail, and has no call that makes
// a pipe. So a shell makes some in a pipeline, and we open them through /proc. That needs no writable folder.
import { spawn } from 'node:child_process';
import { closeSync, constants, fchmodSync, openSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { createInterface } from 'node:readline';

/** Both descriptors are the caller's to close. */
type Pipe = readonly [read: number, write: number];

/** Starting the shell costs as much as ten pipes, so a process that keeps asking gets more at a time. */
const FIRST_BATCH = 4;
const LARGEST_BATCH = 32;

/** Each member of the pipeline says where its input can be opened, and stays until we close the shell's own input. */
const MEMBER = '{ exec 5<&0; cd -P /proc/self && echo "$PWD/fd/5" >&4 && read -r _ <&3; }';

/** A member that could not be forked never reports, and the others must not wait for it for ever. */
const REPORT_TIMEOUT_MS = 5000;

/** No pipe serves twice, since a program could keep its end and read the next one's output. */
class PipeSupply {
  /** A gap stands for a pipe that could not be made, so that a machine without /proc is not asked for each program. */
  readonly #spare: (FileHandle | undefined)[] = [];
  #batch = FIRST_BATCH;
  #refilling: Promise<void> | undefined;

  async take(): Promise<Pipe | undefined> {
    while (this.#spare.length === 0) {
      this.#refilling ??= this.#refill();
      await this.#refilling;
    }
    const spare = this.#spare.pop();
    try {
      return spare && endsOf(spare);
    } finally {
      await spare?.close();
    }
  }

  async #refill(): Promise<void> {
    const made = await makePipes(this.#batch).catch(() => []);
    this.#spare.push(...Array.from({ length: this.#batch }, (_, at) => made[at]));
    this.#batch = Math.min(this.#batch * 2, LARGEST_BATCH);
    this.#refilling = undefined;
  }
}

/** Spare pipes are FileHandles, because those close when the thread that holds them is ended. */
async function makePipes(count: number): Promise<(FileHandle | undefined)[]> {
  const script = `exec 3<&0 4>&1; :${` | ${MEMBER}`.repeat(count)}`;
  const shell = spawn('/bin/sh', ['-c', script], { env: {}, stdio: ['pipe', 'pipe', 'ignore'], detached: true });
  const ended = new Promise((resolve) => shell.once('exit', resolve).once('error', resolve));
  const timer = setTimeout(() => shell.stdin?.destroy(), REPORT_TIMEOUT_MS).unref();
  const opening: Promise<FileHandle | undefined>[] = [];
  for await (const path of createInterface(shell.stdout)) {
    if (opening.push(open(path, constants.O_RDONLY).catch(() => undefined)) === count) break;
  }
  const pipes = await Promise.all(opening);
  clearTimeout(timer);
  shell.stdin.destroy();
  await ended;
  return pipes;
}

function endsOf({ fd }: FileHandle): Pipe {
  // A program that has become another user must be able to open its streams again.
  fchmodSync(fd, 0o666);
  const read = openSync(`/proc/self/fd/${fd}`, constants.O_RDONLY);
  try {
    return [read, openSync(`/proc/self/fd/${fd}`, constants.O_WRONLY)];
  } catch (error) {
    closeSync(read);
    throw error;
  }
}

/**
 * This global is an exception to the rule. Descriptors belong to the thread and not to a job, no job can tell which
 * pipe it got, and without spares each program would take nearly twice the time to start.
 */
const SUPPLY = new PipeSupply();

/** The result is undefined where no pipe can be made, since programs must run there too. */
export function openPipe(): Promise<Pipe | undefined> {
  return SUPPLY.take().catch(() => undefined);
}
