import { basename } from 'node:path';
import { HostFiles } from '../../system/host-files.js';

/** The kernel keeps only this many characters of a program's name. */
const LONGEST_NAME = 15;

/** One process, as /proc describes it. What is read after it has ended is empty. */
export class RunningProcess {
  readonly #host = new HostFiles();

  private constructor(
    readonly pid: number,
    private readonly shortName: string,
  ) {}

  static find(pid: number): RunningProcess | undefined {
    // The name comes in brackets, and may itself hold spaces and brackets.
    const [, name] = /\((.*)\) /s.exec(new HostFiles().text(`/proc/${pid}/stat`)) ?? [];
    return name === undefined ? undefined : new RunningProcess(pid, name);
  }

  static ids(): number[] {
    const names = new HostFiles().list('/proc').filter((name) => /^\d+$/.test(name));
    return names.map(Number).sort((a, b) => a - b);
  }

  static all(): RunningProcess[] {
    return RunningProcess.ids().flatMap((pid) => RunningProcess.find(pid) ?? []);
  }

  get name(): string {
    if (this.shortName.length < LONGEST_NAME) return this.shortName;
    const program = basename(this.cmdline[0] ?? '');
    return program.startsWith(this.shortName) ? program : this.shortName;
  }

  /** A program that rewrites its command line leaves one text, with spaces between the words. */
  get cmdline(): string[] {
    const words = this.#words('cmdline');
    return words.length === 1 ? String(words[0]).split(' ') : words;
  }

  #words(file: string): string[] {
    const text = this.#host.bytes(`/proc/${this.pid}/${file}`).toString();
    return text === '' ? [] : text.replace(/\0$/, '').split('\0');
  }
}
