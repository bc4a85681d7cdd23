import { randomBytes } from 'node:crypto';
import { chmod, lstat, mkdir, readdir, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { writeAtomic } from '../../core/atomic-write.js';
import { ConfigError, DeniedError, RefusedError } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import type { OperatorFiles } from '../../protocol/operator/location.js';
import type { Greeting } from '../../protocol/operator/messages.js';
import { hashOf } from '../../store/tables/records.js';
import { findUser } from '../../system/passwd.js';
import { administratorAs, type Caller, refusal } from '../jobs/caller.js';
import type { Acl } from './acl/authorise.js';

const OTHERS_MAY_ENTER = 0o011;
const OTHERS_MAY_WRITE = 0o002;
const STICKY = 0o1000;

const NOT_ROOT =
  'This master does not run as root, so it cannot give each user a secret of their own. ' +
  'Users in publisher_acl can reach it only through sudo, with sudo_acl set.';

interface Holder {
  readonly name: string;
  readonly admin: boolean;
}

function ownUid(): number {
  return process.geteuid?.() ?? 0;
}

export function warnUnlessRoot(log: Logger): void {
  if (ownUid() !== 0) log.warn(NOT_ROOT);
}

/** Makes the folder of the socket and the secrets, whatever the umask. `shared` lets other users into it. */
export async function prepareFolder(folder: string, shared: boolean, log: Logger): Promise<void> {
  const firstMade = await mkdir(folder, { recursive: true, mode: 0o755 });
  const own = await lstat(folder);
  if (!own.isDirectory() || own.uid !== ownUid()) {
    throw new ConfigError(`${folder} must be a folder of the master's own user. Remove it, or change sock_dir.`);
  }
  await chmod(folder, shared ? 0o711 : 0o700);
  const socketFolder = dirname(folder);
  for (let path = socketFolder; shared && path !== dirname(path); path = dirname(path)) {
    const { mode, uid } = await stat(path);
    if ((mode & OTHERS_MAY_ENTER) === OTHERS_MAY_ENTER) continue;
    const ours = uid === ownUid() && (path === socketFolder || (firstMade !== undefined && path.startsWith(firstMade)));
    if (ours) await chmod(path, (mode & 0o7777) | OTHERS_MAY_ENTER);
    else
      log.warn(
        `Not every user can enter ${path}, so those in publisher_acl or external_auth may not reach the master's socket.`,
      );
  }
  await requireSafeSocketFolder(socketFolder);
}

export async function requireSafeSocketFolder(socketFolder: string): Promise<void> {
  const parent = await stat(socketFolder);
  if (parent.mode & OTHERS_MAY_WRITE && !(parent.mode & STICKY)) {
    throw new ConfigError(`Any user can write to sock_dir (${socketFolder}), and so could stand in for the master.`);
  }
}

/** Proof of who a local caller is: a secret, new at each start, in a file that only that user can read. */
export class OperatorSecrets {
  /** The keys are digests of the secrets, so that looking one up reveals nothing of the others. */
  readonly #holders = new Map<string, Holder>();
  readonly #digests = new Map<string, string>();
  #lastEnrolment: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly files: OperatorFiles,
    private readonly acl: Acl,
  ) {}

  /** Removes what an earlier master left. */
  async reset(): Promise<void> {
    const { folder, adminSecret } = this.files;
    for (const name of await readdir(folder)) await rm(join(folder, name), { recursive: true, force: true });
    await this.#issue(adminSecret, { name: (await findUser(ownUid()))?.name ?? String(ownUid()), admin: true });
  }

  /** Writes a user's secret, one at a time. Anyone may ask for that, as only that user can then read it. */
  enrol(uid: number, signal: AbortSignal): Promise<void> {
    const enrolment = this.#lastEnrolment.then(() => (signal.aborted ? undefined : this.#enrol(uid)));
    this.#lastEnrolment = enrolment.catch(() => {});
    return enrolment;
  }

  /** The administrator's word is taken for being root, or acting for another user: neither can add to their rights. */
  identify({ secret = '', root, sudo, sudoer, behalf, cause }: Greeting): Caller {
    const holder = this.#holders.get(hashOf(secret));
    if (!holder) throw new DeniedError("Authentication error occurred. The master does not know this user's secret.");
    const { name, admin } = holder;
    if (!admin) return { user: name, via: 'publisher_acl', name };
    if (behalf !== undefined) return { ...administratorAs(behalf), cause };
    return { ...this.acl.administrator(root ? 'root' : name, sudo), sudoer };
  }

  async #enrol(uid: number): Promise<void> {
    const user = Number.isSafeInteger(uid) && uid >= 0 ? await findUser(uid) : undefined;
    if (!user || !this.acl.lists(user.name)) throw refusal(`user ${user?.name ?? uid} is not in publisher_acl`);
    if (ownUid() !== 0) throw new RefusedError(NOT_ROOT);
    const path = this.files.secretOf(uid);
    // Replacing the secret would let anyone spoil a command that has just read it.
    if (this.#digests.has(path) && (await lstat(path).catch(() => undefined))) return;
    await this.#issue(path, { name: user.name, admin: false }, user);
  }

  async #issue(path: string, holder: Holder, owner?: { uid: number; gid: number }): Promise<void> {
    const secret = randomBytes(32).toString('hex');
    this.#holders.delete(this.#digests.get(path) ?? '');
    this.#holders.set(hashOf(secret), holder);
    this.#digests.set(path, hashOf(secret));
    await writeAtomic(path, secret, { mode: 0o400, owner });
  }
}
