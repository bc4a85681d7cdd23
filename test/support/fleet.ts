import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, cpSync, existsSync, openSync, readdirSync, readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { makeFolder, removeFolder, type Tree, writeTree } from './folders.js';

type Config = Record<string, unknown>;

/** A folder of commands: ours, or those of a Salt release. */
export const OUR_TOOLS = fileURLToPath(new URL('../../bin', import.meta.url));
export const SALT_SERIES = ['3008', '3007', '3006'] as const;
export const TRANSPORTS = ['zeromq', 'tcp'] as const;
/** It ends a hung command before its test's own limit does. Everything is slower under a booted host's kernel. */
const COMMAND_LIMIT_MS = existsSync('/run/booted-host') ? 500_000 : 110_000;

/** Where `scripts/install-salt` puts a release. Only the interoperability suite may use one. */
export function saltTools(series: string = SALT_SERIES[0]) {
  return process.env[`SALT_${series}_BIN`] ?? join(homedir(), '.cache/salt-reference', series, 'bin');
}

/** Polls until `probe` gives something true, and gives that. */
export async function until<T>(probe: () => T | Promise<T>, timeout = 60_000) {
  const deadline = Date.now() + timeout;
  do {
    const found = await probe();
    if (found) return found as Exclude<T, false | undefined | null>;
    await pause(50);
  } while (Date.now() < deadline);
  throw new Error(`Still false after ${timeout} ms: ${probe}`);
}

/** A free port below the range that the system hands to outgoing connections, which could take it before we listen. */
export async function freePort(): Promise<number> {
  const port = 10_000 + Math.floor(Math.random() * 22_000);
  const server = createServer().listen(port, '127.0.0.1');
  try {
    await once(server, 'listening');
  } catch {
    return freePort();
  }
  await new Promise((closed) => server.close(closed));
  return port;
}

function isListening(port: number, host: string) {
  return new Promise<boolean>((resolve) => {
    const socket = connect(port, host, () => resolve(true)).on('error', () => resolve(false));
    socket.on('connect', () => socket.destroy());
  });
}

function commandEnvironment() {
  // Node parses that bundle at every start, and nothing on loopback needs it.
  return { ...process.env, NODE_EXTRA_CA_CERTS: undefined, TZ: 'UTC', LC_ALL: 'C.UTF-8' };
}

/** The JSON documents in a command's output: `salt` prints one for each minion. */
export function splitDocuments(stdout: string) {
  return stdout.split(/(?<=^\})\n(?=\{)/m);
}

/** One master or minion: a config folder, a root_dir and perhaps a running daemon. */
export class Node {
  readonly configDir: string;
  readonly config: Config;
  process: ChildProcess | undefined;

  constructor(
    public tools: string,
    readonly root: string,
    readonly role: string,
    config: Config,
  ) {
    this.configDir = join(root, 'conf');
    const paths = { pki_dir: 'pki', cachedir: 'cache', sock_dir: 'sock', pidfile: 'pid', log_file: 'log' };
    const placed = Object.entries(paths).map(([option, name]) => [option, join(root, name)]);
    this.config = { root_dir: root, ...Object.fromEntries(placed), enable_fqdns_grains: false, ...config };
    this.configure({});
  }

  /** Rewrites the config file; a running daemon keeps the old one. */
  configure(changes: Config) {
    writeTree(this.configDir, { [this.role]: JSON.stringify(Object.assign(this.config, changes), null, 1) });
  }

  /** For a master, resolves once both ports listen. */
  async start(environment = {}) {
    const output = openSync(join(this.root, 'console'), 'a');
    const daemon = spawn(join(this.tools, `salt-${this.role}`), ['-c', this.configDir], {
      detached: true,
      stdio: ['ignore', output, output],
      env: { ...commandEnvironment(), ...environment },
    });
    closeSync(output);
    this.process = daemon;
    for (const option of this.role === 'master' ? ['ret_port', 'publish_port'] : []) {
      await until(() => {
        if (daemon.exitCode !== null) throw new Error(`the master exited:\n${this.logs()}`);
        return isListening(Number(this.config[option]), String(this.config.interface));
      });
    }
    return this;
  }

  /** Signals the daemon's process group and gives its exit status. A job process has a group of its own, and lives on. */
  async kill(signal: NodeJS.Signals = 'SIGKILL') {
    const daemon = this.process;
    this.process = undefined;
    if (!daemon?.pid || daemon.exitCode !== null || daemon.signalCode !== null) return daemon?.exitCode;
    const exited = once(daemon, 'exit');
    process.kill(-daemon.pid, signal);
    return (await exited)[0] as number | null;
  }

  /** Starts a command with this node's config. `done` resolves when it has ended. */
  launch(tool: string, args: readonly string[], options: SpawnOptions = {}, tools = this.tools) {
    const child = spawn(join(tools, tool), ['-c', this.configDir, ...args], {
      stdio: ['ignore', 'pipe', 'pipe'],
      env: commandEnvironment(),
      timeout: COMMAND_LIMIT_MS,
      ...options,
    });
    const seen = { stdout: '', stderr: '' };
    for (const stream of ['stdout', 'stderr'] as const) {
      child[stream]?.setEncoding('utf8').on('data', (text) => {
        seen[stream] += text;
      });
    }
    return {
      child,
      seen,
      done: once(child, 'close').then(([status]) => ({ status: status as number | null, ...seen })),
    };
  }

  run(tool: string, ...args: string[]) {
    return this.launch(tool, args).done;
  }

  /** The command's data, with the documents of several minions merged. */
  async json(tool: string, ...args: string[]) {
    const { stdout, stderr } = await this.run(tool, '--out=json', ...args);
    try {
      const documents = splitDocuments(stdout).map((text) => JSON.parse(text));
      return documents.length === 1 ? documents[0] : Object.assign({}, ...documents);
    } catch {
      throw new Error(`${tool} printed no JSON:\n${stdout}${stderr}`);
    }
  }

  logs() {
    const files = ['log', 'console'].map((name) => join(this.root, name)).filter(existsSync);
    return files.map((file) => readFileSync(file, 'utf8')).join('');
  }

  /** Waits until each of these minions answers this master's ping. */
  async untilAnswering(...ids: string[]) {
    await until(async () => {
      const answers = await this.json('salt', '-t', '2', '-L', ids.join(), 'test.ping').catch(() => undefined);
      return ids.every((id) => answers?.[id] === true);
    }, 100_000);
  }
}

/** A throwaway fleet on loopback. `Fleet.forTest()` ends with the test; close one made with `new` in `afterAll`. */
export class Fleet {
  readonly dir = makeFolder();
  readonly states = join(this.dir, 'states');
  readonly pillar = join(this.dir, 'pillar');
  readonly nodes: Node[] = [];

  constructor({ states = {}, pillar = {} }: { states?: Tree; pillar?: Tree } = {}) {
    writeTree(this.states, states);
    writeTree(this.pillar, pillar);
  }

  static forTest(trees: { states?: Tree; pillar?: Tree } = {}) {
    const fleet = new Fleet(trees);
    onTestFinished(() => fleet.close());
    return fleet;
  }

  /** Not yet started. It accepts every key unless `config` says otherwise. */
  async master(config: Config = {}, { tools = OUR_TOOLS, name = 'master' } = {}) {
    const ports = { publish_port: await freePort(), ret_port: await freePort() };
    return this.#add(tools, name, 'master', {
      interface: '127.0.0.1',
      ...ports,
      auto_accept: true,
      ...this.#roots(),
      ...config,
    });
  }

  /** Not yet started. */
  minion(master: Node, id: string, config: Config = {}, { tools = OUR_TOOLS } = {}) {
    return this.#add(tools, id, 'minion', {
      id,
      master: master.config.interface,
      master_port: master.config.ret_port,
      publish_port: master.config.publish_port,
      transport: master.config.transport ?? 'zeromq',
      acceptance_wait_time: 1,
      random_reauth_delay: 1,
      ...config,
    });
  }

  /** Not yet started. It has the ID and key of a minion that has run. */
  cloneOf(original: Node, master: Node, { tools = original.tools } = {}) {
    const clone = this.minion(master, `clone${this.nodes.length}`, { id: original.config.id }, { tools });
    cpSync(join(original.root, 'pki'), join(clone.root, 'pki'), { recursive: true });
    return clone;
  }

  masterless(id: string, config: Config = {}, { tools = OUR_TOOLS } = {}) {
    return this.#add(tools, id, 'minion', {
      id,
      master: '127.0.0.1',
      file_client: 'local',
      ...this.#roots(),
      ...config,
    });
  }

  /** Our master and minions, started and answering. */
  async running(ids: readonly string[], masterConfig: Config = {}, minionConfig: Config = {}) {
    const master = await (await this.master(masterConfig)).start();
    const minions = await Promise.all(ids.map((id) => this.minion(master, id, minionConfig).start()));
    await master.untilAnswering(...ids);
    return { master, minions };
  }

  async close() {
    await Promise.all(this.nodes.map((node) => node.kill()));
    killProcessesOf(this.dir);
    removeFolder(this.dir);
  }

  #roots() {
    return { file_roots: { base: [this.states] }, pillar_roots: { base: [this.pillar] } };
  }

  #add(tools: string, name: string, role: string, config: Config) {
    const node = new Node(tools, join(this.dir, name), role, config);
    this.nodes.push(node);
    return node;
  }
}

/** Ends what outlived its daemon, such as a job process: those whose command line names this fleet's own folder. */
export function killProcessesOf(folder: string) {
  for (const pid of existsSync('/proc') ? readdirSync('/proc').filter((name) => /^\d+$/.test(name)) : []) {
    try {
      if (readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes(`${folder}/`)) process.kill(Number(pid), 'SIGKILL');
    } catch {
      // It has ended by itself.
    }
  }
}

/** What the audit log under this root_dir holds. */
export function auditEntries(root: string) {
  const path = join(root, 'var/log/salt/audit.jsonl');
  const lines = existsSync(path) ? readFileSync(path, 'utf8').split('\n').filter(Boolean) : [];
  return lines.map((line) => JSON.parse(line));
}
