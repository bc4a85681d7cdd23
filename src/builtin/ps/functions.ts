import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { sendSignal } from '../../core/live-process.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, runningIn } from '../../plugin/function.js';
import { Param, p } from '../../plugin/params.js';
import { runTool, safe, textWithout, tryTool } from '../../system/command/tool.js';
import { findUser } from '../../system/passwd.js';
import { compileRegex } from '../../value/regex.js';
import { str } from '../../value/repr.js';
import { localFields, strftime } from '../../value/strftime.js';
import { Dict, dict, Float, type Value } from '../../value/value.js';
import * as machine from './machine.js';
import { ATTRIBUTES, RunningProcess, STATUSES } from './processes.js';

const LOGINS = '/var/run/utmp';
const USER_PROCESS = '7';

/** To the kernel, a process ID below 1 means a whole group, or every process. */
const pid = between("The process's ID", 1, 2 ** 31 - 1);
const signal = between("The signal's number", 0, 64).default(15);
const user = p.str("Only this user's processes").optional();
const full = p.bool('Look in the whole command line instead of the name').default(false);
const per_cpu = p.bool('List each processor by itself').default(false);
const all = p.bool('Include file systems that have no device, such as tmpfs').default(false);

function between(doc: string, least: number, most: number): Param<number> {
  return new Param(doc, 'integer', (value) => {
    const n = p.int(doc).coerce(value);
    if (n < least || n > most) throw new ArgumentError(`must be from ${least} to ${most}`);
    return n;
  });
}

/** The process that runs the job never matches, as under `salt-call` its command line holds the pattern. */
async function matching(a: { user: string | null; full: boolean }, test: (text: string) => unknown): Promise<number[]> {
  const uid = a.user === null ? null : ((await findUser(a.user))?.uid ?? Number(/^\d+$/.exec(a.user)?.[0]));
  return RunningProcess.all()
    .filter((one) => one.pid !== process.pid && test(a.full ? one.cmdline.join(' ') : one.name))
    .filter((one) => uid === null || one.uid === uid)
    .map((one) => one.pid);
}

/** Returns the processes that still existed. One that may not be signalled is an error, once the others have been. */
function signalEach(pids: readonly number[], number: number): number[] {
  const faults = pids.map((one) => sendSignal(one, number));
  const [sent, denied] = [undefined, 'EPERM'].map((fault) => pids.filter((_, at) => faults[at] === fault));
  if (!denied?.length) return sent ?? [];
  const others = sent?.length ? ` The signal was sent to ${sent.join(', ')}.` : '';
  throw new CommandError(`The minion's user may not signal process ${denied.join(', ')}.${others}`);
}

async function busiest(count: number, interval: number, ctx: Context): Promise<Dict[]> {
  const before = RunningProcess.all();
  await sleep(interval * 1000, undefined, { signal: ctx.signal });
  const measured = before.flatMap(({ pid, startTicks, cpuTicks }) => {
    const now = RunningProcess.find(pid);
    return now?.startTicks === startTicks ? [{ now, used: now.cpuTicks - cpuTicks }] : [];
  });
  const described = measured
    .sort((a, b) => b.used - a.used)
    .slice(0, count)
    .map(async ({ now }) => {
      const { cmdline, status, pid, createTime: create_time, cpuTimes: cpu, memory: mem } = now;
      const cmd = cmdline.length > 0 ? cmdline : now.name;
      return dict({ cmd, user: await now.username(), status, pid, create_time, cpu, mem });
    });
  return Promise.all(described);
}

async function logins(ctx: Context): Promise<Dict[]> {
  const dump = existsSync(LOGINS) ? await runTool(ctx, ['utmpdump', LOGINS]) : '';
  return dump.split('\n').flatMap((line) => {
    const fields = Array.from(line.matchAll(/\[(.*?) *\]/g), ([, field]) => field);
    const [type, id, , name, terminal, host, , time = ''] = fields;
    if (type !== USER_PROCESS) return [];
    const started = new Float(Date.parse(time.replace(/,\d+/, '')) / 1000);
    const from = /^:0(\.0)?$/.test(host ?? '') ? 'localhost' : host;
    return dict({ name, terminal: terminal || null, host: from, started, pid: Number(id) });
  });
}

function reading(summary: string, read: (ctx: Context) => Value | Promise<Value>): FunctionSpec {
  return defineFunction({ summary, params: {}, run: (_, ctx) => read(ctx) });
}

function socketLines(...words: string[]): FunctionSpec {
  return defineFunction({
    summary: `Give the text, and the lines of \`${words.join(' ')}\` that hold it.`,
    params: { name: p.str("The text, such as a program's name") },
    run: async ({ name }, ctx) => [name, (await runTool(ctx, words)).split('\n').filter((line) => line.includes(name))],
  });
}

const machineFunctions = runningIn('daemon', {
  virtual_memory: reading('Give the use of memory, in bytes.', () => machine.virtualMemory()),
  swap_memory: reading('Give the use of swap, in bytes.', () => machine.swapMemory()),
  total_physical_memory: reading('Give the bytes of memory.', () => machine.virtualMemory().get('total') ?? null),
  num_cpus: reading('Give the number of processors.', () => machine.cpuTicks(true).length),
  get_users: reading('List who is logged in.', logins),
  boot_time: defineFunction({
    summary: 'Give the time at which the machine started, in seconds since 1970.',
    params: { time_format: p.str('Give the local time as text instead, in this format for `strftime`').optional() },
    run: ({ time_format }) =>
      time_format ? strftime(localFields(new Date(machine.bootTime() * 1000)), time_format) : machine.bootTime(),
  }),
  cpu_times: defineFunction({
    summary: 'Give the seconds that the processors have spent on each kind of work.',
    params: { per_cpu },
    run: (a) => {
      const each = machine.cpuTicks(a.per_cpu).map(machine.cpuTimes);
      return a.per_cpu ? each : (each[0] ?? null);
    },
  }),
  cpu_percent: defineFunction({
    summary: 'Measure how busy the processors are.',
    params: { interval: p.number('Seconds to measure for').default(new Float(0.1)), per_cpu },
    run: async (a, ctx) => {
      const before = machine.cpuTicks(a.per_cpu);
      await sleep(a.interval * 1000, undefined, { signal: ctx.signal });
      const each = machine.cpuTicks(a.per_cpu).map((after, at) => machine.busyPercent(before[at] ?? [], after));
      return a.per_cpu ? each : (each[0] ?? null);
    },
  }),
  disk_partitions: defineFunction({
    summary: 'List the mounted file systems.',
    params: { all },
    run: (a) => machine.partitions(a.all),
  }),
  disk_io_counters: defineFunction({
    summary: 'Give the reads and writes of all disks, or of one. It is False for a device that does not exist.',
    params: { device: p.str('A device, such as `sda1`').optional() },
    run: (a) => machine.diskCounters(a.device),
  }),
  network_io_counters: defineFunction({
    summary: 'Give the traffic of all interfaces, or of one. It is False for an interface that does not exist.',
    params: { interface: p.str('An interface').optional() },
    run: (a) => machine.networkCounters(a.interface),
  }),
});

/** These run in a job process, as reading /proc or a dead mount can block, and the daemon itself may be their object. */
export const functions: FunctionTable = {
  ...machineFunctions,
  disk_usage: defineFunction({
    summary: 'Give the bytes used and free on the file system of a path.',
    params: { path: p.str('The path') },
    run: (a) => machine.diskUsage(a.path),
  }),
  disk_partition_usage: defineFunction({
    summary: 'List the mounted file systems, with the bytes used and free.',
    params: { all },
    run: (a) =>
      Promise.all(
        machine
          .partitions(a.all)
          .map(async (one) => one.update(await machine.diskUsage(str(one.get('mountpoint') ?? '')))),
      ),
  }),
  get_pid_list: reading("List every process's ID.", () => RunningProcess.ids()),
  pgrep: defineFunction({
    summary: 'List the IDs of the processes that match, or give None.',
    params: {
      pattern: p.str("Text in the process's name"),
      user,
      full,
      pattern_is_regex: p.bool('The pattern is a regular expression').default(false),
    },
    examples: ["salt '*' ps.pgrep nginx user=www-data"],
    run: async (a) => {
      const regex = a.pattern_is_regex ? compileRegex(a.pattern) : undefined;
      const pids = await matching(a, (text) => (regex ? regex.search(text) : text.includes(a.pattern)));
      return pids.length > 0 ? pids : null;
    },
  }),
  pkill: defineFunction({
    summary: 'Signal the processes that match, and list them under `killed`, or give None.',
    params: {
      pattern: textWithout("Text in the process's name", /^$/, 'not be empty, as that matches every process'),
      user,
      signal,
      full,
    },
    examples: ["salt '*' ps.pkill nginx signal=1"],
    run: async (a) => {
      const killed = signalEach(await matching(a, (text) => text.includes(a.pattern)), a.signal);
      return killed.length > 0 ? dict({ killed }) : null;
    },
  }),
  kill_pid: defineFunction({
    summary: 'Signal a process, and say whether it existed.',
    params: { pid, signal },
    run: (a) => signalEach([a.pid], a.signal).length > 0,
  }),
  proc_info: defineFunction({
    summary: 'Describe a process.',
    params: {
      pid,
      attrs: safe.list(p.oneOf('What to give; by default all but `environ`', Object.keys(ATTRIBUTES))).default(null),
    },
    examples: ["salt '*' ps.proc_info 1 attrs='[name, cmdline]'"],
    run: async (a) => {
      const found = RunningProcess.find(a.pid);
      if (!found) throw new CommandError(`process PID not found (pid=${a.pid})`);
      const info = new Dict();
      for (const [name, read] of Object.entries(ATTRIBUTES)) {
        // An environment often holds passwords.
        if (a.attrs.length > 0 ? a.attrs.includes(name) : name !== 'environ') info.set(name, await read(found));
      }
      return info;
    },
  }),
  status: defineFunction({
    summary: 'List the ID and name of each process that is in a state.',
    params: { status: p.oneOf('The state', Object.values(STATUSES)) },
    run: (a) =>
      RunningProcess.all().flatMap((one) => (one.status === a.status ? dict({ pid: one.pid, name: one.name }) : [])),
  }),
  top: defineFunction({
    summary: 'Describe the processes that use the most processor time.',
    params: { num_processes: p.int('How many').default(5), interval: p.number('Seconds to measure for').default(3) },
    run: (a, ctx) => busiest(a.num_processes, a.interval, ctx),
  }),
  psaux: defineFunction({
    summary: 'Give the pattern, the lines of `ps aux` that match it, and their count.',
    params: { name: p.str('A regular expression') },
    run: async ({ name }, ctx) => {
      const regex = compileRegex(name);
      const lines = (await runTool(ctx, ['ps', 'auxww'], { env: { LC_ALL: 'C.UTF-8' } })).split('\n');
      const found = lines.filter((line) => regex.search(line) && !line.includes(' ps.psaux '));
      return [name, found, `${found.length} occurrence(s).`];
    },
  }),
  lsof: defineFunction({
    summary: 'Give the name, and what `lsof` says of the files that such processes have open.',
    params: { name: safe.operand("The start of the processes' name") },
    // lsof exits with 1 when it finds nothing.
    run: async ({ name }, ctx) => [name, (await tryTool(ctx, ['lsof', '-c', name])).stdout],
  }),
  netstat: socketLines('netstat', '-nap'),
  ss: socketLines('ss', '-neap'),
};
