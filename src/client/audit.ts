/** The audit log, to which the master, its runner processes and the commands that work without it all append. */
import { appendFileSync, closeSync, constants, existsSync, mkdirSync, openSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Opts } from '../config/opts.js';
import { auditLogPath } from '../config/paths.js';
import { errorCode, messageOf } from '../core/errors.js';
import { locateNoRoom } from '../core/full-disk.js';
import type { Logger } from '../core/logger.js';
import type { Context } from '../plugin/context.js';
import { fingerprint } from '../protocol/crypto/keys.js';
import { findUser } from '../system/passwd.js';
import { dumpJson } from '../value/json.js';
import { type Dict, dict } from '../value/value.js';

const FORMAT_VERSION = 1;
const REFUSALS_PER_WINDOW = 100;
const WINDOW_MS = 60_000;
const LONGEST_REASON = 500;
/** Root may write in a folder of the master's user, who could otherwise lead it to any file. */
const APPEND = constants.O_WRONLY | constants.O_APPEND | constants.O_CREAT | constants.O_NOFOLLOW;

export type AuditEvent = 'job' | 'runner' | 'wheel' | 'key' | 'login' | 'refusal' | 'backup' | 'restore';

/** Who did it. The master's own decisions have no user, and `via` names the option behind them. */
export interface Actor {
  readonly user?: string;
  readonly via?: string;
  readonly eauth?: string;
  readonly sudoer?: string;
}

/** Returns the account that runs this command, named as in a job's record. Call it before changing user. */
export async function localActor(): Promise<Actor> {
  const [sudoer, uid] = [process.env.SUDO_USER || undefined, process.getuid?.() ?? 0];
  if (uid === 0 && sudoer) return { user: `sudo_${sudoer}`, via: 'admin' };
  return { user: (await findUser(uid))?.name ?? String(uid), via: 'admin', sudoer };
}

/** Returns the user for whom a runner or wheel function works. */
export async function actorOf({ job: { user } }: Context): Promise<Actor> {
  return user === undefined ? localActor() : { user };
}

/** The file is opened for each entry, so processes can share it, and rotating it needs no signal. */
export class AuditLog {
  readonly #refusals = new Map<string, { readonly who: Actor; readonly kind: string; count: number }>();
  #failing = false;

  constructor(
    private readonly opts: Opts,
    private readonly log: Logger,
  ) {}

  /** A failure is logged and not thrown, as a job is how an operator mends a full disk. */
  record(event: AuditEvent, { user, via, eauth, sudoer }: Actor, fields: Dict): void {
    const path = auditLogPath(this.opts);
    if (!path) return;
    const entry = dict({ version: FORMAT_VERSION, time: new Date().toISOString(), event, user, via, eauth, sudoer });
    const line = dumpJson(entry.update(fields), { separators: [',', ':'] }).replaceAll('\x7f', '\\u007f');
    try {
      // A write that failed may have left half a line.
      append(path, `${this.#failing ? '\n' : ''}${line}\n`);
      this.#failing = false;
    } catch (error) {
      const advice = errorCode(error) === 'EACCES' ? ". Set it to a file that this user can write, or to ''." : '';
      if (!this.#failing)
        this.log.error(`Cannot write to 'audit_log': ${messageOf(locateNoRoom(error, path))}${advice}`);
      this.#failing = true;
    }
  }

  key(who: Actor, act: string, id: string, pem: string | undefined, more: Dict = dict()): void {
    const shown = pem === undefined ? undefined : fingerprint(pem, this.opts.get('hash_type'));
    this.record('key', who, dict({ act, id, fingerprint: shown }).update(more));
  }

  /** Strangers can cause refusals, so past a rate for each kind and user they are only counted. */
  refusal(who: Actor, kind: string, reason: string, minion?: string): void {
    if (this.#refusals.size === 0) setTimeout(() => this.countSkipped(), WINDOW_MS).unref();
    const name = `${kind} ${who.via} ${who.user}`;
    const seen = this.#refusals.get(name) ?? { who, kind, count: 0 };
    this.#refusals.set(name, seen);
    if (++seen.count > REFUSALS_PER_WINDOW) return;
    this.record('refusal', who, dict({ kind, minion, reason: reason.slice(0, LONGEST_REASON) }));
  }

  /** Records how many refusals were past the rate, and starts counting again. */
  countSkipped(): void {
    for (const { who, kind, count } of this.#refusals.values()) {
      if (count > REFUSALS_PER_WINDOW)
        this.record('refusal', who, dict({ kind, skipped: count - REFUSALS_PER_WINDOW }));
    }
    this.#refusals.clear();
  }
}

function append(path: string, text: string): void {
  if (!existsSync(path)) mkdirSync(dirname(path), { recursive: true });
  const descriptor = openSync(path, APPEND, 0o600);
  try {
    appendFileSync(descriptor, text);
  } finally {
    closeSync(descriptor);
  }
}
