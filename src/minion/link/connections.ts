import type { Opts } from '../../config/opts.js';
import { messageOf } from '../../core/errors.js';
import { onAbort } from '../../core/lifecycle.js';
import { linkSettings } from '../../protocol/settings.js';
import {
  type Capabilities,
  type Connection,
  LARGE_REQUEST_BYTES,
  LinkError,
  type LinkSettings,
  type RequestConnection,
  type Subscription,
  type Transport,
} from '../../protocol/transport.js';
import { loadTransport } from '../../protocol/transports/load.js';
import { type MasterAddress, resolveHost } from './masters.js';
import { SilenceLimit, WatchedConnection } from './watched-connection.js';

/** When an address has not connected in this time, the next one is tried beside it. */
const NEXT_ADDRESS_MS = 1000;
/** A second request connection is closed when it has been idle for this long. */
const SPARE_CONNECTION_MS = 10_000;

interface SharedConnection {
  readonly connecting: Promise<RequestConnection>;
  requests: number;
  largeRequests: number;
}

type Exchange<T> = (connection: RequestConnection) => Promise<T>;

/** The connections to one master, and the choice among the addresses of its name. */
export class Connections {
  readonly #settings: LinkSettings;
  readonly #silenceLimit: SilenceLimit;
  /** There is a second only while large requests fill one. */
  readonly #shared = new Set<SharedConnection>();
  readonly #alone = new Set<Promise<RequestConnection>>();
  /** The addresses that the name had when it was last looked up, in the order to try them. */
  #addresses: string[];
  #subscription: Connection | undefined;
  #spareTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly opts: Opts,
    private readonly master: MasterAddress,
    private readonly signal: AbortSignal,
    firstAddress?: string,
  ) {
    this.#settings = { ...linkSettings(opts), handshakeMs: opts.get('auth_timeout') * 1000 };
    this.#silenceLimit = new SilenceLimit(this.#settings.heartbeatMs);
    this.#addresses = firstAddress ? [firstAddress] : [];
  }

  /** This is the address that last took a connection. */
  get address(): string | undefined {
    return this.#addresses[0];
  }

  async capabilities(): Promise<Capabilities> {
    return (await this.#transport()).capabilities(this.#settings);
  }

  /** Returns a connection on which no large request is in flight. */
  shared(): Promise<RequestConnection> {
    return this.#choose(false).connecting;
  }

  /** Large requests share one connection and small ones then use another, so that they never wait behind them. */
  async use<T>(bytes: number, exchange: Exchange<T>): Promise<T> {
    const large = bytes > LARGE_REQUEST_BYTES;
    const shared = this.#choose(large);
    shared.requests++;
    shared.largeRequests += Number(large);
    try {
      return await exchange(await shared.connecting);
    } finally {
      shared.requests--;
      shared.largeRequests -= Number(large);
      if (this.#shared.size > 1) this.#closeSpareLater();
    }
  }

  /** Makes a connection for one exchange that may be slow. */
  async useAlone<T>(exchange: Exchange<T>): Promise<T> {
    const connecting = this.#dial(true);
    this.#alone.add(connecting);
    try {
      return await exchange(await connecting);
    } finally {
      this.#alone.delete(connecting);
      close(connecting);
    }
  }

  /** Subscribes where the requests go, as another address may be another master. */
  async subscribe(port: number, subscription: Subscription): Promise<Connection> {
    // Salt's tcp master has no heartbeats, so there the kernel's probes are what finds a half-open link.
    const { heartbeatMs, keepaliveMs } = this.#settings;
    const settings = { ...this.#settings, keepaliveMs: keepaliveMs && Math.max(1000, heartbeatMs || keepaliveMs) };
    const to = { host: this.address ?? this.master.host, port };
    try {
      const connection = await (await this.#transport()).subscribe(to, settings, subscription, this.signal);
      this.#subscription = connection;
      void connection.closed.then(() => {
        if (this.#subscription === connection) this.#subscription = undefined;
      });
      return connection;
    } catch (error) {
      this.passOver();
      throw error;
    }
  }

  /** Puts the present address last, and returns how many there are to choose from. */
  passOver(): number {
    if (this.#subscription || this.#addresses.length < 2) return 1;
    this.disconnect();
    return this.#addresses.push(...this.#addresses.splice(0, 1));
  }

  disconnect(): void {
    clearTimeout(this.#spareTimer);
    for (const { connecting } of this.#shared) close(connecting);
    for (const connecting of this.#alone) close(connecting);
    this.#shared.clear();
  }

  #transport(): Promise<Transport> {
    return loadTransport(this.opts.get('transport'));
  }

  #choose(large: boolean): SharedConnection {
    const open = [...this.#shared];
    const filled = large ? open.find(({ largeRequests }) => largeRequests > 0) : undefined;
    return filled ?? open.find(({ largeRequests }) => largeRequests === 0) ?? this.#addShared();
  }

  #addShared(): SharedConnection {
    const limit = this.#silenceLimit;
    const connecting = this.#dial(limit.slow).then((connection) => new WatchedConnection(connection, limit));
    const shared = { connecting, requests: 0, largeRequests: 0 };
    const forget = (): unknown => this.#shared.delete(shared);
    connecting.then((connection) => connection.closed).then(forget, forget);
    this.#shared.add(shared);
    return shared;
  }

  #closeSpareLater(): void {
    clearTimeout(this.#spareTimer);
    this.#spareTimer = setTimeout(() => {
      const [first, spare] = this.#shared;
      if (first?.requests !== 0 || spare?.requests !== 0) return;
      this.#shared.delete(spare);
      close(spare.connecting);
    }, SPARE_CONNECTION_MS).unref();
  }

  async #dial(slow: boolean): Promise<RequestConnection> {
    const transport = await this.#transport();
    const hosts = this.#subscription ? this.#addresses.slice(0, 1) : await this.#lookUp();
    const { host, connection } = await firstToConnect(hosts, this.signal, (address, signal) =>
      transport.connect({ host: address, port: this.master.port }, { ...this.#settings, slow }, signal),
    );
    this.#addresses.push(...this.#addresses.splice(0, this.#addresses.indexOf(host)));
    return connection;
  }

  /** The name is looked up for each connection, so that a master which moves is followed. */
  async #lookUp(): Promise<string[]> {
    const found = await resolveHost(this.master.host, this.opts);
    this.#addresses = [...new Set([...this.#addresses.filter((known) => found.includes(known)), ...found])];
    return [...this.#addresses];
  }
}

function close(connecting: Promise<RequestConnection>): void {
  connecting.then(
    (connection) => connection.close(),
    () => {},
  );
}

/** Starts on each address when the one before has failed or been slow, and keeps the first that connects. */
async function firstToConnect(
  hosts: readonly string[],
  signal: AbortSignal,
  connect: (host: string, signal: AbortSignal) => Promise<RequestConnection>,
): Promise<{ host: string; connection: RequestConnection }> {
  const trying = new AbortController();
  const release = onAbort(signal, () => trying.abort(signal.reason));
  let turn: Promise<unknown> = Promise.resolve();
  const tries = hosts.map((host) => {
    const begun = turn;
    const connecting = begun.then(async () => {
      trying.signal.throwIfAborted();
      const connection = await connect(host, trying.signal);
      if (trying.signal.aborted) connection.close();
      trying.signal.throwIfAborted();
      trying.abort();
      return { host, connection };
    });
    turn = begun.then(
      () =>
        new Promise<void>((next) => {
          const timer = setTimeout(next, NEXT_ADDRESS_MS);
          void Promise.allSettled([connecting]).then(() => next(clearTimeout(timer)));
        }),
    );
    return connecting;
  });
  try {
    return await Promise.any(tries);
  } catch (error) {
    signal.throwIfAborted();
    const { errors } = error as AggregateError;
    if (errors.length === 1) throw errors[0];
    throw new LinkError(errors.map((failure, at) => `${messageOf(failure)} (${hosts[at]})`).join('; '));
  } finally {
    release();
  }
}
