import { readlinkSync } from 'node:fs';
import { totalmem } from 'node:os';
import { basename } from 'node:path';
import type { Awaitable } from '../../core/awaitable.js';
import { HostFiles } from '../../system/host-files.js';
import { findUser } from '../../system/passwd.js';
import { Dict, dict, Float, Tuple, type Value } from '../../value/value.js';
import { bootTime, seconds, TICKS_PER_SECOND } from './machine.js';

/** The kernel keeps only this many characters of a program's name. */
const LONGEST_NAME = 15;

// biome-ignore format: the letters read best as rows.
export const STATUSES: Readonly<Record<string, string>> = {
  R: 'running', S: 'sleeping', D: 'disk-sleep', T: 'stopped', t: 'tracing-stop', Z: 'zombie', X: 'dead',
  K: 'wake-kill', W: 'waking', I: 'idle', P: 'parked',
};

/** One process, as /proc describes it. What is read after it has ended is empty. */
export class RunningProcess {
  readonly #host = new HostFiles();

  private constructor(
    readonly pid: number,
    private readonly shortName: string,
    /** These are the fields of /proc/<pid>/stat that follow the name. */
    private readonly stat: readonly string[],
  ) {}

  static find(pid: number): RunningProcess | undefined {
    // The name comes in brackets, and may itself hold spaces and brackets.
    const [, name, fields] = /\((.*)\) (.*)/s.exec(new HostFiles().text(`/proc/${pid}/stat`)) ?? [];
    return name === undefined || !fields ? undefined : new RunningProcess(pid, name, fields.split(' '));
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

  get status(): string {
    return STATUSES[this.stat[0] ?? ''] ?? '?';
  }

  get startTicks(): number {
    return this.field(22);
  }

  get cpuTicks(): number {
    return this.field(14) + this.field(15);
  }

  get cpuTimes(): Dict {
    const fields = { user: 14, system: 15, children_user: 16, children_system: 17, iowait: 42 };
    return new Dict(Object.entries(fields).map(([name, at]) => [name, seconds(this.field(at))]));
  }

  get createTime(): Float {
    return new Float(bootTime() + this.startTicks / TICKS_PER_SECOND);
  }

  get memory(): Dict {
    const status = this.numbers('status');
    const bytes = (...names: string[]): number => names.reduce((sum, name) => sum + (status(name)[0] ?? 0), 0) * 1024;
    const [rss, vms, shared] = [bytes('VmRSS'), bytes('VmSize'), bytes('RssFile', 'RssShmem')];
    return dict({ rss, vms, shared, text: bytes('VmExe'), lib: 0, data: bytes('VmData', 'VmStk'), dirty: 0 });
  }

  get environ(): Dict {
    const pairs = this.#words('environ').map((word) => /^([^=]+)=(.*)/s.exec(word) ?? []);
    return new Dict(pairs.flatMap(([, name, value = '']) => (name ? [[name, value] as const] : [])));
  }

  get uid(): number | undefined {
    return this.numbers('status')('Uid')[0];
  }

  async username(): Promise<string | null> {
    const { uid } = this;
    return uid === undefined ? null : ((await findUser(uid))?.name ?? String(uid));
  }

  /** The fields are counted from 1, as in the manual page proc(5). */
  field(at: number): number {
    return Number(this.stat[at - 3] ?? 0);
  }

  /** Reads a file of `name: numbers` lines, and returns a function that gives one line's numbers. */
  numbers(file: 'status' | 'io'): (name: string) => number[] {
    const lines = new Map(this.#host.fields(`/proc/${this.pid}/${file}`));
    return (name) => Array.from(lines.get(name)?.match(/\d+/g) ?? [], Number);
  }

  link(name: 'cwd' | 'exe'): string | null {
    try {
      return readlinkSync(`/proc/${this.pid}/${name}`);
    } catch {
      return null;
    }
  }

  countFiles(): number {
    return this.#host.list(`/proc/${this.pid}/fd`).length;
  }

  #words(file: string): string[] {
    const text = this.#host.bytes(`/proc/${this.pid}/${file}`).toString();
    return text === '' ? [] : text.replace(/\0$/, '').split('\0');
  }
}

function listed(file: 'status' | 'io', names: string): (one: RunningProcess) => Tuple {
  return (one) => new Tuple(names.split(' ').flatMap(one.numbers(file)));
}

/** What `ps.proc_info` can say of a process, under the names of Python's psutil. */
export const ATTRIBUTES: Readonly<Record<string, (one: RunningProcess) => Awaitable<Value>>> = {
  pid: (one) => one.pid,
  ppid: (one) => one.field(4),
  name: (one) => one.name,
  cmdline: (one) => one.cmdline,
  exe: (one) => one.link('exe'),
  cwd: (one) => one.link('cwd'),
  environ: (one) => one.environ,
  status: (one) => one.status,
  username: (one) => one.username(),
  uids: (one) => new Tuple(one.numbers('status')('Uid').slice(0, 3)),
  gids: (one) => new Tuple(one.numbers('status')('Gid').slice(0, 3)),
  create_time: (one) => one.createTime,
  nice: (one) => one.field(19),
  cpu_num: (one) => one.field(39),
  cpu_times: (one) => new Tuple([...one.cpuTimes.values()]),
  memory_info: (one) => new Tuple([...one.memory.values()]),
  memory_percent: (one) => new Float((Number(one.memory.get('rss')) / totalmem()) * 100),
  num_threads: (one) => one.field(20),
  num_fds: (one) => one.countFiles(),
  num_ctx_switches: listed('status', 'voluntary_ctxt_switches nonvoluntary_ctxt_switches'),
  io_counters: listed('io', 'syscr syscw read_bytes write_bytes rchar wchar'),
};
