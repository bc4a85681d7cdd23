import { LONGEST_TIMER_MS } from '../../core/lifecycle.js';
import { bytesOf } from '../../protocol/codec.js';
import { EXTENSIONS_FIELD, EXTENSIONS_VERSION, PROBE_COMMAND } from '../../protocol/extensions.js';
import type { LinkError, RequestConnection } from '../../protocol/transport.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { PROTOCOL_VERSION } from './sign-in.js';

/** A probe waits behind what is being sent, which is allowed a line as slow as this. */
const SLOWEST_BYTES_PER_MS = 50;
const SLOW_LINE_MEMORY_MS = 600_000;

/** The time that a master's connections may be silent. It grows, as a large reply on a slow line looks like silence. */
export class SilenceLimit {
  #grownMs = 0;
  #grownUntil = 0;

  constructor(readonly heartbeatMs: number) {}

  get ms(): number {
    return performance.now() < this.#grownUntil ? this.#grownMs : this.heartbeatMs;
  }

  ranOut(): void {
    this.#grownMs = this.ms * 2;
    this.#grownUntil = performance.now() + SLOW_LINE_MEMORY_MS;
  }
}

/** A request connection that pings our master while replies are overdue, and closes if nothing at all comes back. */
export class WatchedConnection implements RequestConnection {
  readonly closed: Promise<LinkError>;
  #ours = false;
  #bytesInFlight = 0;
  #inFlight = 0;
  #replies = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly connection: RequestConnection,
    private readonly silenceLimit: SilenceLimit,
  ) {
    this.closed = connection.closed;
  }

  multiplex(): void {
    if (this.#ours) return;
    this.#ours = true;
    this.connection.multiplex();
    // Other requests may have been made before this was known.
    this.#probeAfter(this.silenceLimit.heartbeatMs / 4);
  }

  close(): void {
    this.connection.close();
  }

  async request(envelope: Value, timeoutMs: number, signal?: AbortSignal): Promise<Value> {
    const bytes = (envelope instanceof Dict && bytesOf(envelope.get('load'))?.length) || 0;
    this.#bytesInFlight += bytes;
    if (this.#inFlight++ === 0) this.#probeAfter(this.silenceLimit.heartbeatMs / 4);
    try {
      const reply = await this.connection.request(envelope, timeoutMs, signal);
      this.#replies++;
      return reply;
    } finally {
      this.#bytesInFlight -= bytes;
      if (--this.#inFlight === 0) clearTimeout(this.#timer);
    }
  }

  #probeAfter(ms: number): void {
    clearTimeout(this.#timer);
    if (!this.#ours || this.#inFlight === 0 || ms <= 0) return;
    this.#timer = setTimeout(() => void this.#probe(), Math.min(ms, LONGEST_TIMER_MS));
  }

  async #probe(): Promise<void> {
    const load = dict({ cmd: PROBE_COMMAND, [EXTENSIONS_FIELD]: EXTENSIONS_VERSION });
    const waitMs = Math.min(this.silenceLimit.ms + this.#bytesInFlight / SLOWEST_BYTES_PER_MS, LONGEST_TIMER_MS);
    const before = this.#replies;
    const answered = await this.connection
      .request(dict({ enc: 'clear', load, version: PROTOCOL_VERSION }), waitMs)
      .then(
        () => true,
        () => false,
      );
    if (answered || this.#replies > before) this.#probeAfter(this.silenceLimit.heartbeatMs);
    else if (this.#inFlight > 0) {
      this.silenceLimit.ranOut();
      this.close();
    }
  }
}
