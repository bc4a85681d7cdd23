import type { AuditLog } from '../../client/audit.js';
import type { Logger } from '../../core/logger.js';
import { escapeControls } from '../../core/text.js';
import type { DropCause } from '../../protocol/transport.js';

export type RefusalReason =
  | DropCause
  | 'old-protocol'
  | 'no-session'
  | 'wrong-identity'
  | 'replay'
  | 'expired'
  | 'unknown-command'
  | 'bad-request'
  | 'handler-failed'
  | 'queue-full'
  | 'key-denied'
  | 'key-rejected'
  | 'join-token'
  | 'too-many-minions'
  | 'too-many-keys'
  | 'unsafe-autosign'
  | 'reserved-tag'
  | 'upload'
  | 'job-refused'
  | 'job-interrupted'
  | 'kept-job-dropped'
  | 'reaction-dropped'
  | 'python-client'
  | 'slow-event-reader';

/** Port scans, health checks and minions that lose power are routine, and only counted. */
const DROP_MESSAGES: Readonly<Partial<Record<DropCause, string>>> = Object.freeze({
  'stalled-subscriber': "A minion stopped reading its jobs and was disconnected ('subscriber_buffer_size').",
  'too-many-strangers': "A connection was closed before it signed in ('max_unauthenticated_connections').",
});

/** These are faults or lack of room. Nobody was denied anything, so they are not audited. */
const FAULTS: ReadonlySet<RefusalReason> = new Set<RefusalReason>([
  'handler-failed',
  'queue-full',
  'job-refused',
  'job-interrupted',
  'stalled-subscriber',
  'slow-event-reader',
]);

interface RefusalDetails {
  readonly minion?: string;
  readonly cause?: unknown;
  /** The caller bounds how often this happens, so it is logged even just after another. */
  readonly always?: boolean;
}

const QUIET_MS = 10_000;
const LONGEST_MESSAGE = 500;

/** Counts what the master turns away, and logs each kind at most once in ten seconds, so a flood cannot fill the disk. */
export class Refusals {
  readonly #counts = new Map<RefusalReason, number>();
  readonly #logged = new Map<RefusalReason, { readonly at: number; readonly count: number }>();

  constructor(
    private readonly log: Logger,
    private readonly audit?: AuditLog,
  ) {}

  get counts(): ReadonlyMap<RefusalReason, number> {
    return this.#counts;
  }

  noteDrop(cause: DropCause): void {
    this.note(cause, DROP_MESSAGES[cause]);
  }

  /** The message may quote a peer. Without one, the refusal is routine and is only counted. */
  note(reason: RefusalReason, message?: string, { minion, cause, always }: RefusalDetails = {}): void {
    const count = (this.#counts.get(reason) ?? 0) + 1;
    this.#counts.set(reason, count);
    if (message !== undefined && !FAULTS.has(reason)) this.audit?.refusal({}, reason, message, minion);
    const last = this.#logged.get(reason);
    const at = performance.now();
    if (message === undefined || (!always && last && at - last.at < QUIET_MS)) return;
    this.#logged.set(reason, { at, count });
    const skipped = last ? count - last.count - 1 : 0;
    const line = escapeControls(message.slice(0, LONGEST_MESSAGE).replace(/\r?\n/g, ' '));
    const text = skipped > 0 ? `${line} (${skipped} more like this were not logged.)` : line;
    const log = this.log.child({ minion });
    if (cause === undefined) log.warn(text);
    else log.error(text, cause);
  }
}
