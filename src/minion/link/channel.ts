import { createPublicKey, type KeyObject } from 'node:crypto';
import type { Opts } from '../../config/opts.js';
import { RefusedError, SaltError } from '../../core/errors.js';
import type { MasterLink } from '../../plugin/context.js';
import { bytesOf, unpack } from '../../protocol/codec.js';
import { Cipher, newNonce } from '../../protocol/crypto/cipher.js';
import { decrypt, verify } from '../../protocol/crypto/rsa.js';
import { EXTENSIONS_FIELD, EXTENSIONS_VERSION } from '../../protocol/extensions.js';
import { linkSettings } from '../../protocol/settings.js';
import {
  type Capabilities,
  type Connection,
  LinkError,
  type LinkSettings,
  type RequestConnection,
  type Subscription,
} from '../../protocol/transport.js';
import { loadTransport } from '../../protocol/transports/load.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { Backoff } from './backoff.js';
import type { Identity } from './identity.js';
import { type MasterAddress, resolveHost } from './masters.js';
import { type Grant, PROTOCOL_VERSION, SignIn, SignInError } from './sign-in.js';
import { SilenceLimit, WatchedConnection } from './watched-connection.js';

/** The envelope and the frame around a sealed load take at most this much. */
const FRAMING_BYTES = 1024;
const LONGEST_SIGN_IN_MS = 120_000;
/** Salt's own defaults have had these values of `publish_port`, so they do not override what the master says. */
const DEFAULT_PUBLISH_PORTS: readonly number[] = [4505, 4506];

interface ChannelSetup {
  readonly opts: Opts;
  readonly identity: Identity;
  readonly master: MasterAddress;
  /** A sign-in sends those of the grains that `autosign_grains` names. */
  readonly grains: () => Dict;
  /** A grant from an earlier sign-in saves making another. */
  readonly grant?: Grant;
}

/** A grant, with its keys ready for use. */
export class Credentials {
  readonly session: Cipher;
  readonly broadcast: Cipher;
  #masterKey: KeyObject | undefined;

  constructor(readonly grant: Grant) {
    this.session = new Cipher(grant.sessionKey);
    this.broadcast = new Cipher(grant.broadcastKey);
  }

  /** The key is parsed on first use, as that is slow and most jobs in a job process never need it. */
  get masterKey(): KeyObject {
    this.#masterKey ??= createPublicKey(this.grant.masterPem);
    return this.#masterKey;
  }
}

/** The sealed conversation with one master. It connects and signs in when it has to. */
export class Channel implements MasterLink {
  /** This function is called for each accepted sign-in. */
  onSignIn: (credentials: Credentials) => void = () => {};
  readonly master: MasterAddress;
  readonly #settings: LinkSettings;
  readonly #silenceLimit: SilenceLimit;
  readonly #closing = new AbortController();
  #connection: Promise<RequestConnection> | undefined;
  #signingIn: Promise<Credentials> | undefined;
  #credentials: Credentials | undefined;
  #signInTimeoutMs: number;

  constructor(private readonly setup: ChannelSetup) {
    this.master = setup.master;
    this.#signInTimeoutMs = setup.opts.get('auth_timeout') * 1000;
    this.#settings = { ...linkSettings(setup.opts), handshakeMs: this.#signInTimeoutMs };
    this.#silenceLimit = new SilenceLimit(this.#settings.heartbeatMs);
    this.#credentials = setup.grant && new Credentials(setup.grant);
  }

  get extended(): boolean {
    return this.#credentials?.grant.extended ?? false;
  }

  get grant(): Grant | undefined {
    return this.#credentials?.grant;
  }

  /** Makes one try, which all who ask meanwhile share. It throws a LinkError or a SignInError. */
  signIn(): Promise<Credentials> {
    this.#signingIn ??= this.#signIn().finally(() => {
      this.#signingIn = undefined;
    });
    return this.#signingIn;
  }

  async capabilities(): Promise<Capabilities> {
    return (await loadTransport(this.setup.opts.get('transport'))).capabilities(this.#settings);
  }

  async subscribe(listener: Pick<Subscription, 'onPublish' | 'presenceTopic'>): Promise<Connection> {
    const { opts, identity } = this.setup;
    const { grant, broadcast } = this.#credentials ?? (await this.signIn());
    const configured = opts.get('publish_port') || grant.publishPort;
    const port = DEFAULT_PUBLISH_PORTS.includes(configured) ? grant.publishPort : configured;
    const load = broadcast.seal(dict({ id: identity.id, tok: identity.token, ...marker(grant) }));
    const proof = dict({ enc: 'aes', version: PROTOCOL_VERSION, load });
    const subscription = { ...listener, id: identity.id, proof, answersHeartbeats: grant.extended };
    // Salt's tcp master has no heartbeats, so there the kernel's probes are what finds a half-open link.
    const { heartbeatMs, keepaliveMs } = this.#settings;
    const settings = { ...this.#settings, keepaliveMs: keepaliveMs && Math.max(1000, heartbeatMs || keepaliveMs) };
    const to = { host: await resolveHost(this.master.host, opts), port };
    return (await loadTransport(opts.get('transport'))).subscribe(to, settings, subscription, this.#closing.signal);
  }

  /** Keeps trying while the master is away or busy, so that a job rides out its restart. */
  async request(command: string, fields: Dict, signal?: AbortSignal): Promise<Value> {
    const { opts } = this.setup;
    const retryMs = opts.get('request_channel_timeout') * opts.get('request_channel_tries') * 1000;
    const [start, backoff] = [performance.now(), new Backoff(100, 3000)];
    for (;;) {
      try {
        return await this.attempt(command, fields, signal);
      } catch (error) {
        const passing = error instanceof LinkError || (error instanceof SignInError && error.refusal === 'full');
        if (!passing) throw error;
        if (performance.now() - start >= retryMs || this.#closing.signal.aborted) {
          throw new LinkError(`The master at ${this.master.name} did not answer ${command}: ${error.message}`);
        }
      }
      await backoff.wait(signal);
    }
  }

  /** Makes one try, and one more after signing in if the master no longer knows our session. */
  async attempt(command: string, fields: Dict, signal?: AbortSignal): Promise<Value> {
    const known = this.#credentials ?? (await this.signIn());
    let reply = await this.#exchange(known, command, fields, signal);
    if (reply !== undefined) return reply;
    const renewed = this.#credentials && this.#credentials !== known ? this.#credentials : await this.signIn();
    reply = await this.#exchange(renewed, command, fields, signal);
    if (reply !== undefined) return reply;
    throw new LinkError(
      "it refuses our requests even after a sign-in. If it sets 'request_server_ttl', check both clocks",
    );
  }

  /** Drops the request connection. What was in flight fails, and the next request makes a new one. */
  disconnect(): void {
    this.#connection?.then(
      (connection) => connection.close(),
      () => {},
    );
    this.#connection = undefined;
  }

  close(): void {
    this.#closing.abort(new LinkError('this minion is stopping'));
    this.disconnect();
  }

  async #signIn(): Promise<Credentials> {
    const { opts, identity, grains } = this.setup;
    const signIn = new SignIn(opts, identity, newNonce());
    const connection = await this.#connect();
    const start = performance.now();
    let reply: Value;
    try {
      reply = await this.#send(connection, signIn.request(grains()), this.#signInTimeoutMs);
    } catch (error) {
      // A master with a long queue of sign-ins is only slowed further by minions that give up and ask again.
      const timedOut = performance.now() - start > this.#signInTimeoutMs / 2;
      if (timedOut) this.#signInTimeoutMs = Math.min(this.#signInTimeoutMs * 2, LONGEST_SIGN_IN_MS);
      throw error;
    }
    this.#signInTimeoutMs = this.#settings.handshakeMs;
    const credentials = new Credentials(await signIn.conclude(reply));
    this.#credentials = credentials;
    this.onSignIn(credentials);
    return credentials;
  }

  #connect(): Promise<RequestConnection> {
    if (this.#connection) return this.#connection;
    const connecting = this.#dial();
    const forget = (): void => {
      if (this.#connection === connecting) this.#connection = undefined;
    };
    connecting.then((connection) => connection.closed).then(forget, forget);
    this.#connection = connecting;
    return connecting;
  }

  async #dial(): Promise<RequestConnection> {
    const { opts } = this.setup;
    const transport = await loadTransport(opts.get('transport'));
    const to = { host: await resolveHost(this.master.host, opts), port: this.master.port };
    return new WatchedConnection(await transport.connect(to, this.#settings, this.#closing.signal), this.#silenceLimit);
  }

  async #send(connection: RequestConnection, envelope: Dict, timeoutMs: number, signal?: AbortSignal): Promise<Value> {
    try {
      return await connection.request(envelope, timeoutMs, signal);
    } catch (error) {
      // A connection that gives no answer may be half-open.
      if (error instanceof LinkError) connection.close();
      throw error;
    }
  }

  /** Returns undefined if the master did not take the request as ours. */
  async #exchange(keys: Credentials, command: string, fields: Dict, signal?: AbortSignal): Promise<Value | undefined> {
    const { id, token, encAlgorithm, sigAlgorithm } = this.setup.identity;
    const connection = await this.#connect();
    const nonce = newNonce();
    const stamp = dict({
      cmd: command,
      id,
      nonce,
      ts: Math.floor(Date.now() / 1000),
      tok: token,
      ...marker(keys.grant),
    });
    const load = keys.session.seal(new Dict(fields).update(stamp));
    const { messageLimit = Number.POSITIVE_INFINITY } = keys.grant;
    if (load.length + FRAMING_BYTES > messageLimit) {
      throw new RefusedError(
        `A message of ${load.length} bytes is larger than the master's 'max_message_size' allows.`,
      );
    }
    const envelope = dict({
      enc: 'aes',
      version: PROTOCOL_VERSION,
      id,
      enc_algo: encAlgorithm,
      sig_algo: sigAlgorithm,
      load,
    });
    const reply = await this.#send(connection, envelope, this.setup.opts.get('request_channel_timeout') * 1000, signal);
    if (reply === 'try later') throw new LinkError('it is busy, or failed to handle the request. See its log');
    if (command === '_pillar' && reply instanceof Dict) return this.#openSigned(keys, reply, nonce);
    const sealed = bytesOf(reply);
    const opened = sealed && keys.session.open(sealed, nonce);
    if (opened === undefined) return undefined;
    if (command === '_pillar') throw new SaltError('The master could not compile pillar. See its log.');
    // Only an answer on this very connection shows that ours is still the master behind it.
    if (keys.grant.extended) connection.multiplex();
    return opened;
  }

  /** Pillar comes signed, under a key made for this reply alone. */
  #openSigned({ masterKey }: Credentials, reply: Dict, nonce: string): Value {
    const { keys, encAlgorithm, sigAlgorithm } = this.setup.identity;
    const [wrappedKey, sealed] = [bytesOf(reply.get('key')), bytesOf(reply.get('pillar'))];
    const key = wrappedKey && decrypt(keys.privateKey, wrappedKey, encAlgorithm);
    const signed = key && sealed && new Cipher(key.toString()).open(sealed);
    const [data, signature] = signed instanceof Dict ? [bytesOf(signed.get('data')), bytesOf(signed.get('sig'))] : [];
    const content = data && signature && verify(masterKey, data, signature, sigAlgorithm) && unpack(data);
    if (content instanceof Dict && content.get('nonce') === nonce && wrappedKey) {
      if (bytesOf(content.get('key'))?.equals(wrappedKey)) return content.get('pillar') ?? null;
    }
    throw new SaltError('The pillar that arrived was not signed by the master for this request, so it was not used.');
  }
}

function marker({ extended }: Grant): Record<string, number> {
  return extended ? { [EXTENSIONS_FIELD]: EXTENSIONS_VERSION } : {};
}
