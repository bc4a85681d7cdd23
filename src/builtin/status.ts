import { statfs } from 'node:fs/promises';
import { cpus, loadavg, uptime } from 'node:os';
import { CommandError } from '../core/errors.js';
import type { Context } from '../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, runningIn } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { runTool } from '../system/command/tool.js';
import { HostFiles } from '../system/host-files.js';
import { which } from '../system/which.js';
import { fnmatch } from '../value/glob.js';
import { compileRegex } from '../value/regex.js';
import { str } from '../value/repr.js';
import { localFields, strftime } from '../value/strftime.js';
import { Dict, dict, Float, integer, type Value } from '../value/value.js';

const CPU_TIMES = 'user nice system idle iowait irq softirq steal';
const DISK_COUNTERS = `reads_issued reads_merged sectors_read ms_spent_reading writes_completed writes_merged
  sectors_written ms_spent_writing io_in_progress ms_spent_in_io weighted_ms_spent_in_io`;
const NETWORK_COUNTERS = `rx_bytes rx_packets rx_errs rx_drop rx_fifo rx_frame rx_compressed rx_multicast
  tx_bytes tx_packets tx_errs tx_drop tx_fifo tx_colls tx_carrier tx_compressed`;
const IN_ALL_STATUS = 'cpuinfo cpustats diskstats diskusage loadavg meminfo netdev netstats uptime vmstats w';

function counter(text = ''): Value {
  return /^-?\d+$/.test(text) ? integer(BigInt(text)) : text;
}

function counters(names: string, values: readonly string[]): Dict {
  return new Dict(names.split(/\s+/).map((name, at) => [name, counter(values[at])]));
}

function reading(summary: string, read: (host: HostFiles, ctx: Context) => Value | Promise<Value>): FunctionSpec {
  return defineFunction({ summary, params: {}, run: (_, ctx) => read(new HostFiles(), ctx) });
}

/** A reading that maps a name from each line of a kernel table to that line's figures. */
function table(summary: string, read: (host: HostFiles) => [Value, Value][]): FunctionSpec {
  return reading(summary, (host) => new Dict(read(host)));
}

async function printedLines(words: readonly string[], ctx: Context): Promise<string[]> {
  // In the C locale, `ps` would print other scripts as question marks.
  return (await runTool(ctx, words, { env: { LC_ALL: 'C.UTF-8' } })).split('\n').filter(Boolean);
}

async function processes(ctx: Context): Promise<{ pid: string; user: string; cmd: string }[]> {
  return (await printedLines(['ps', '-eww', '-o', 'pid=,user:64=,args='], ctx)).map((line) => {
    const [pid = '', user = '', ...words] = line.trim().split(/\s+/);
    return { pid, user, cmd: words.join(' ') };
  });
}

async function describeUptime(ctx: Context): Promise<Dict> {
  const seconds = Math.floor(uptime());
  const since = new Date(Date.now() - seconds * 1000);
  return dict({
    seconds,
    since_iso: since.toISOString().replace('Z', '000'),
    since_t: Math.floor(since.getTime() / 1000),
    days: Math.floor(seconds / 86_400),
    time: `${Math.floor((seconds % 86_400) / 3600)}:${Math.floor((seconds % 3600) / 60)}`,
    users: which('who') && (await printedLines(['who'], ctx)).length,
  });
}

function describeLogin(line: string): Dict {
  const [user, tty, login, idle, jcpu, pcpu, ...what] = line.trim().split(/\s+/);
  return dict({ idle, jcpu, login, pcpu, tty, user, what: what.join(' ') });
}

function cpuStatistic([name = '', ...values]: readonly string[]): [Value, Value] {
  if (name === 'cpu') return [name, counters(CPU_TIMES, values)];
  if (name !== 'intr' && name !== 'softirq') return [name, counter(values[0])];
  const each = values.slice(1).map((value) => counter(value));
  return [name, dict({ total: counter(values[0]), [name === 'intr' ? 'irqs' : 'softirqs']: each })];
}

/** The tables in /proc/net/netstat: a line of names, then a line of values. */
function networkStatistics(host: HostFiles): [Value, Value][] {
  const tables = host.fields('/proc/net/netstat');
  return tables.flatMap(([name, names], at): [Value, Value][] =>
    at % 2 === 0 ? [[name, counters(names, tables[at + 1]?.[1].split(' ') ?? [])]] : [],
  );
}

export const functions: FunctionTable = runningIn('daemon', {
  uptime: reading('Say how long the machine has been up.', (_, ctx) => describeUptime(ctx)),
  loadavg: table('Give the load averages.', () =>
    loadavg().map((load, at) => [`${[1, 5, 15][at]}-min`, new Float(load)]),
  ),
  nproc: reading('Give the number of processors.', (_, ctx) => ctx.grains.get('num_cpus') ?? cpus().length),
  version: reading("Give the kernel's description of itself.", (host) => host.text('/proc/version')),
  meminfo: table('Give the memory figures.', (host) =>
    host
      .fields('/proc/meminfo')
      .map(([name, text]) => [name, dict({ value: text.split(' ')[0], unit: text.split(' ')[1] })]),
  ),
  cpuinfo: table('Describe the processor.', (host) =>
    host.fields('/proc/cpuinfo').map(([name, text]) => [name, name === 'flags' ? text.split(' ') : text]),
  ),
  cpustats: table("Give the processor's counters.", (host) => host.rows('/proc/stat').map(cpuStatistic)),
  vmstats: table("Give the virtual memory's counters.", (host) =>
    host.rows('/proc/vmstat').map(([name = '', value]) => [name, counter(value)]),
  ),
  diskstats: table("Give each disk's counters.", (host) =>
    host.rows('/proc/diskstats').map((row) => [row[2] ?? '', counters(`major minor device ${DISK_COUNTERS}`, row)]),
  ),
  netdev: table("Give each interface's counters.", (host) =>
    host
      .fields('/proc/net/dev')
      .map(([iface, text]) => [iface, dict({ iface }).update(counters(NETWORK_COUNTERS, text.split(/\s+/)))]),
  ),
  netstats: table("Give the network protocols' counters.", networkStatistics),
  procs: reading(
    "Give each process's user and command, by its ID.",
    async (_, ctx) => new Dict((await processes(ctx)).map(({ pid, user, cmd }) => [pid, dict({ user, cmd })])),
  ),
  w: reading('List who is logged in.', async (_, ctx) => (await printedLines(['w', '-fh'], ctx)).map(describeLogin)),
  all_status: reading('Give most of the other readings together.', async (_, ctx) => {
    const all = new Dict();
    for (const name of IN_ALL_STATUS.split(' ')) all.set(name, await ctx.call(`status.${name}`));
    return all;
  }),
  time: defineFunction({
    summary: 'Give the local time as text.',
    params: { format: p.str('A format for `strftime`').default('%A, %d. %B %Y %I:%M%p') },
    examples: ["salt '*' status.time %s"],
    run: (a) => strftime(localFields(new Date()), a.format),
  }),
  pid: defineFunction({
    summary: 'Give the IDs of the processes that match a regular expression, one on each line.',
    params: { sig: p.str("What to search for in each process's line of `ps -efH`, which starts with its user") },
    examples: ["salt '*' status.pid 'nginx: (master|worker)'"],
    // A careless pattern can hold the CPU for a long time.
    runsIn: 'job process',
    run: async (a, ctx) => {
      const regex = compileRegex(a.sig);
      const [, ...lines] = await printedLines(['ps', '-efHww'], ctx);
      return lines
        .filter((line) => regex.search(line) && !/ status\.pid | ps -efHww$/.test(line))
        .map((line) => line.trim().split(/\s+/)[1])
        .filter((pid) => pid !== String(process.pid))
        .join('\n');
    },
  }),
  diskusage: defineFunction({
    summary: 'Give the total and available bytes of file systems.',
    params: { args: p.rest('Paths, or globs of file system types such as `ext?`; by default every mount') },
    run: async (a) => {
      const selectors = a.args.length > 0 ? a.args.map(str) : ['*'];
      const mounts = new HostFiles()
        .rows('/proc/mounts')
        .filter(([, , type = '']) => selectors.some((glob) => fnmatch(type, glob)))
        .map(([, path = '']) => path.replace(/\\([0-7]{3})/g, (_, code) => String.fromCharCode(Number(`0o${code}`))));
      const paths = selectors.filter((selector) => selector.startsWith('/'));
      const usage = new Dict();
      for (const path of [...paths, ...mounts]) {
        const space = await statfs(path, { bigint: true }).catch(() => undefined);
        if (!space && paths.includes(path)) throw new CommandError(`The file system of '${path}' cannot be read`);
        if (!space) continue;
        const { bavail, blocks, bsize } = space;
        usage.set(path, dict({ available: integer(bavail * bsize), total: integer(blocks * bsize) }));
      }
      return usage;
    },
  }),
});
