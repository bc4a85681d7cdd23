import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { afterAll, beforeAll } from 'vitest';
import { freePort, until } from '../support/fleet.js';
import { makeFolder, removeFolder } from '../support/folders.js';

const VERSIONS = '/usr/lib/postgresql';
const NOBODY = 65534;
export const PASSWORD = 'pa/ss@w0rd-of-the-tests';

export function program(name: string) {
  const [newest] = (existsSync(VERSIONS) ? readdirSync(VERSIONS) : [])
    .filter((version) => existsSync(join(VERSIONS, version, 'bin/initdb')))
    .sort((a, b) => Number(b) - Number(a));
  if (!newest) throw new Error('The cluster tests need PostgreSQL. Run scripts/install-postgres.');
  return join(VERSIONS, newest, 'bin', name);
}

export async function query(url: string, text: string) {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect();
  return (await client.query({ text, rowMode: 'array' }).finally(() => client.end())).rows;
}

type Run = (program: string, args: readonly string[]) => void;

/**
 * A server on loopback, which `create` makes and starts. It refuses to run as root. `prepare` can run programs as its user
 * and in its folder, and gives further settings.
 */
export function postgresServer(prepare: (run: Run) => string[] = () => []) {
  const folder = makeFolder();
  const owner = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  let [port, databases] = [0, 0];
  let settings: string[] = [];
  let server: ChildProcess | undefined;
  const urlOf = (name: string) => `postgresql://salt:${encodeURIComponent(PASSWORD)}@127.0.0.1:${port}/${name}`;

  async function start() {
    // No test cuts the power, so the server need not wait for the disk.
    const flags = ['-F', '-D', 'data', '-p', String(port), '-h', '127.0.0.1', '-k', '', ...settings];
    server = spawn(program('postgres'), flags, { ...owner, cwd: folder, stdio: 'ignore' });
    await until(() => query(urlOf('postgres'), 'SELECT 1').catch(() => false));
  }

  /** Without a checkpoint, as in a crash. */
  async function stop() {
    const stopping = server;
    server = undefined;
    if (stopping?.kill('SIGQUIT')) await once(stopping, 'exit');
  }

  async function create() {
    port = await freePort();
    writeFileSync(join(folder, 'password'), PASSWORD);
    if (owner) for (const path of [folder, join(folder, 'password')]) chownSync(path, owner.uid, owner.gid);
    const flags = '-D data -U salt -A scram-sha-256 --pwfile=password -E UTF8 --no-locale --no-sync'.split(' ');
    const run: Run = (file, args) => execFileSync(file, args, { ...owner, cwd: folder, stdio: 'pipe' });
    run(program('initdb'), flags);
    settings = ['shared_buffers=16MB', ...prepare(run)].map((setting) => `--${setting}`);
    await start();
  }

  async function remove() {
    await stop();
    removeFolder(folder);
  }

  return {
    folder,
    create,
    remove,
    address: () => `127.0.0.1:${port}`,
    get process() {
      return server;
    },
    start,
    stop,
    /** The URL of a new, empty database. By default it sorts as English does, which the store must not rely on. */
    async database(clauses = "LOCALE_PROVIDER icu ICU_LOCALE 'en'") {
      const name = `salt${++databases}`;
      await query(urlOf('postgres'), `CREATE DATABASE ${name} TEMPLATE template0 ${clauses}`);
      return urlOf(name);
    },
  };
}

/** A server for the tests of one file. */
export function usePostgres(prepare?: (run: Run) => string[]) {
  const server = postgresServer(prepare);
  beforeAll(server.create);
  afterAll(server.remove);
  return server;
}
