import { LONGEST_TIMER_MS } from '../../core/lifecycle.js';
import { EXTENSIONS_FIELD, EXTENSIONS_VERSION, PROBE_COMMAND } from '../../protocol/extensions.js';
import { LinkError, type RequestConnection, SilenceError } from '../../protocol/transport.js';
import { dict, type Value } from '../../value/value.js';
import { PROTOCOL_VERSION } from './sign-in.js';

const SLOW_LINE_MEMORY_MS = 600_000;
/** A master that hangs up after this long may have tired of waiting for a heartbeat. */
const LONG_WAIT_MS = 2000;

/** The time that a master's connections may be silent. It grows, as what a proxy still holds looks like silence. */
export class SilenceLimit {
  #grownMs = 0;
  #grownUntil = 0;
  #slowUntil = 0;

  constructor(readonly heartbeatMs: number) {}

  /** A request has failed lately after a long wait, which may have been the line's slowness. */
  get slow(): boolean {
    return performance.now() < this.#slowUntil;
  }

  get ms(): number {
    return performance.now() < this.#grownUntil ? this.#grownMs : this.heartbeatMs;
  }

  suspectSlowness(): void {
    this.#slowUntil = performance.now() + SLOW_LINE_MEMORY_MS;
  }

  ranOut(): void {
    this.suspectSlowness();
    this.#grownMs = Math.min(this.ms * 2, SLOW_LINE_MEMORY_MS);
    this.#grownUntil = performance.now() + SLOW_LINE_MEMORY_MS;
  }
}

/** A request connection that pings our master while replies are overdue, and closes if nothing at all comes back. */
export class WatchedConnection implements RequestConnection {
  readonly closed: Promise<LinkError>;
  #ours = false;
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
    const start = performance.now();
    if (this.#inFlight++ === 0) this.#probeAfter(this.silenceLimit.heartbeatMs / 4);
    try {
      const reply = await this.connection.request(envelope, timeoutMs, signal);
      this.#replies++;
      return reply;
    } catch (error) {
      const waited = error instanceof SilenceError || performance.now() - start > LONG_WAIT_MS;
      if (waited && error instanceof LinkError) this.silenceLimit.suspectSlowness();
      throw error;
    } finally {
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
    const before = this.#replies;
    const failure = await this.connection
      .request(dict({ enc: 'clear', load, version: PROTOCOL_VERSION }), this.silenceLimit.ms)
      .then(
        () => undefined,
        (error: unknown) => error,
      );
    if (!failure || this.#replies > before) this.#probeAfter(this.silenceLimit.heartbeatMs);
    else if (failure instanceof SilenceError && this.#inFlight > 0) {
      this.silenceLimit.ranOut();
      this.close();
    }
  }
}
