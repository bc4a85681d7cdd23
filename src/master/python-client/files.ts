import { randomBytes } from 'node:crypto';
import { chmod, mkdir, readdir, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { LiveConfig } from '../../config/live.js';
import type { Opts } from '../../config/opts.js';
import { CLIENT_FOLDER, MASTER_CONFIG_LINK } from '../../config/python-client.js';
import { writeAtomic } from '../../core/atomic-write.js';
import { packagePath } from '../../core/bundle.js';
import { isPathComponent } from '../../core/confine.js';
import { dumpYaml } from '../../languages/yaml/dump.js';
import { eventSocketPaths } from '../../protocol/events/framing.js';
import { operatorFiles } from '../../protocol/operator/location.js';
import { hashOf } from '../../store/tables/records.js';
import { allUsers, findUser } from '../../system/passwd.js';
import { str } from '../../value/repr.js';
import { dict } from '../../value/value.js';
import type { Acl } from '../operator/acl/authorise.js';

export const LOOPBACK = '127.0.0.1';
const JOB_CACHE = 'saltpan';
const HEADING =
  "# This config leads Salt's Python clients to Saltpan. The master writes it again at each start and reload.\n";
/** Salt's clients act on these options themselves. None of them is a secret. */
const COPIED_OPTIONS = [
  'extension_modules',
  'failhard',
  'file_roots',
  'gather_job_timeout',
  'nodegroups',
  'pillar_roots',
  'pki_dir',
  'rest_timeout',
  'runner_dirs',
  'state_output',
  'state_verbose',
  'timeout',
  'token_expire',
] as const;

/** The account that can read a key. */
export interface KeyHolder {
  readonly name: string;
  readonly uid: number;
  readonly admin: boolean;
}

/** Returns the port that the last master had, which a script that still runs will use. */
export async function lastPort(opts: Opts): Promise<number | undefined> {
  const config = await readFile(join(opts.get('cachedir'), CLIENT_FOLDER, 'master'), 'utf8').catch(() => '');
  const port = /^ret_port: (\d+)$/m.exec(config)?.[1];
  return port === undefined ? undefined : Number(port);
}

/**
 * What Salt's clients read from disk: a config, a key for each user, a job cache module and a folder of sockets.
 * Keys and sockets lie in folders named after the port. A script that read an earlier config would otherwise take the
 * new key to the old port, which any user may have by now.
 */
export class ClientFiles {
  readonly config: string;
  readonly sockDir: string;
  /** Salt's client publishes only while this exists, so it sends nothing to whoever has the port of a stopped master. */
  readonly #marker: string;
  readonly #folder: string;
  readonly #cachedir: string;
  readonly #keys = new Map<string, string>();
  /** The keys of this map are digests, so that looking one up reveals nothing of the others. */
  readonly #holders = new Map<string, KeyHolder>();

  constructor(
    private readonly live: LiveConfig,
    private readonly acl: Acl,
    private readonly port: number,
  ) {
    const { opts } = live;
    this.#folder = join(opts.get('cachedir'), CLIENT_FOLDER);
    this.#cachedir = join(this.#folder, 'cache', String(port));
    this.config = join(this.#folder, 'master');
    this.sockDir = join(opts.get('sock_dir'), CLIENT_FOLDER, String(port));
    this.#marker = join(this.sockDir, 'publish_pull.ipc');
  }

  /** The files whose loss calls for another `write`. */
  get watched(): readonly string[] {
    return [this.config, this.#marker];
  }

  holderOf(key: string): KeyHolder | undefined {
    return this.#holders.get(hashOf(key));
  }

  async write(): Promise<void> {
    const returners = join(this.#folder, 'returners');
    const ofPort = [this.#cachedir, this.sockDir];
    for (const folder of [this.#folder, returners, ...ofPort.map(dirname), ...ofPort, join(this.#cachedir, 'proc')]) {
      await mkdir(folder, { recursive: true });
      await chmod(folder, this.acl.rights.shared ? 0o755 : 0o700);
    }
    for (const folder of ofPort) await removeSiblings(folder);
    const module = await readFile(packagePath('python/client_job_cache.py'));
    await writeAtomic(join(returners, `${JOB_CACHE}.py`), module, { mode: 0o644 });
    const user = await this.#writeKeys();
    await relink(eventSocketPaths(this.sockDir).pull, eventSocketPaths(this.live.opts.get('sock_dir')).pull);
    await relink(join(this.#folder, MASTER_CONFIG_LINK), str(this.live.opts.value('conf_file') ?? null));
    const config = dict({
      interface: LOOPBACK,
      ret_port: this.port,
      // Salt works this out only in `client_config`, and scripts also use `master_config`.
      master_uri: `tcp://${LOOPBACK}:${this.port}`,
      // Whatever the minions use, as only this transport lets the master limit connections.
      transport: 'tcp',
      user,
      // Under SALT_MASTER_CONFIG, Salt would add /etc/salt/master.d, which may name the minions' port.
      default_include: '',
      cachedir: this.#cachedir,
      sock_dir: this.sockDir,
      log_file: join(this.#folder, 'log'),
      master_job_cache: JOB_CACHE,
      returner_dirs: [returners],
      // A runner in a script's own process has nowhere to store its result.
      runner_returns: false,
      saltpan_operator_dir: operatorFiles(this.live.opts).folder,
    }).update(COPIED_OPTIONS.map((name) => [name, this.live.opts.value(name) ?? null]));
    await writeAtomic(this.config, HEADING + dumpYaml(config, { flowStyle: false }), { mode: 0o644 });
    await writeFile(this.#marker, '');
  }

  async withdraw(): Promise<void> {
    await rm(this.#marker, { force: true });
  }

  /** Returns the name of the master's own user, whose key root reads too. */
  async #writeKeys(): Promise<string> {
    const uid = process.geteuid?.() ?? 0;
    const name = (await findUser(uid))?.name ?? String(uid);
    const written = [await this.#writeKey({ name, uid, admin: true })];
    for (const user of uid === 0 && this.acl.rights.hasAcl ? await allUsers() : []) {
      if (user.uid === 0 || !isPathComponent(user.name) || !this.acl.lists(user.name)) continue;
      written.push(await this.#writeKey({ name: user.name, uid: user.uid, admin: false }, user));
    }
    for (const file of await readdir(this.#cachedir)) {
      if (/^\..*_key$/.test(file) && !written.includes(file)) await rm(join(this.#cachedir, file), { force: true });
    }
    return name;
  }

  async #writeKey(holder: KeyHolder, owner?: { uid: number; gid: number }): Promise<string> {
    const file = `.${holder.name}_key`;
    const key = this.#keys.get(file) ?? randomBytes(32).toString('hex');
    this.#keys.set(file, key);
    this.#holders.set(hashOf(key), holder);
    await writeAtomic(join(this.#cachedir, file), key, { mode: 0o400, owner });
    return file;
  }
}

async function removeSiblings(path: string): Promise<void> {
  for (const name of await readdir(dirname(path))) {
    if (name !== basename(path)) await rm(join(dirname(path), name), { recursive: true, force: true });
  }
}

async function relink(path: string, target: string): Promise<void> {
  await rm(path, { force: true });
  await symlink(target, path);
}
