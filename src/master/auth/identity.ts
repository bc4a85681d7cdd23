import type { Opts } from '../../config/opts.js';
import { RefusedError } from '../../core/errors.js';
import { bytesOf } from '../../protocol/codec.js';
import type { Cipher } from '../../protocol/crypto/cipher.js';
import { announcesExtensions, EXTENSIONS_FIELD } from '../../protocol/extensions.js';
import { Dict, numberOf, type Value } from '../../value/value.js';
import type { BroadcastKey } from './keys/broadcast.js';
import type { NewerKey } from './keys/master-keys.js';
import type { RefusalReason } from './refusals.js';
import type { MinionPrincipal } from './route.js';
import type { MinionSession, MinionSessions } from './sessions.js';

/** A request that gets Salt's unsealed `bad load`, on which a minion signs in again. An empty message is routine. */
export class BadLoad extends RefusedError {
  constructor(
    readonly reason: RefusalReason,
    message = '',
  ) {
    super(message);
  }
}

/** A sealed request, opened and traced to its sender. */
export interface Verified {
  readonly who: MinionPrincipal;
  /** The session is absent only for a protocol 2 file request, which names nobody. */
  readonly session: MinionSession | undefined;
  readonly command: string;
  readonly load: Dict;
  /** These two seal the reply. */
  readonly cipher: Cipher;
  readonly nonce: string;
  /** The master's key that the sender signed in under. */
  readonly masterKey?: NewerKey;
}

const NONCE = /^[\w-]{32}$/;
const NAMELESS_IN_PROTOCOL_2 =
  /^_(serve_file|file_(hash|hash_and_stat|find|list|list_emptydirs|envs)|dir_list|symlink_list|master_opts)$/;
const TOKENLESS_IN_PROTOCOL_2 = /^_(return|pillar)$/;

/** The one place where a minion's identity is established. */
export class Identities {
  readonly #ttlSeconds: number;

  constructor(
    opts: Opts,
    private readonly sessions: MinionSessions,
    private readonly broadcast: BroadcastKey,
  ) {
    this.#ttlSeconds = opts.get('request_server_ttl');
  }

  /** Opens a protocol 3 request, which is sealed with the minion's own session key and carries its token. */
  openRequest(envelope: Dict): Verified {
    const id = envelope.get('id');
    const session = typeof id === 'string' ? this.sessions.find(id) : undefined;
    if (!session) throw new BadLoad('no-session');
    const [masterKey, cipher] = cipherOf(session, envelope);
    const { load, command, nonce } = openLoad(cipher, envelope);
    if (load.get('id') !== session.id || !this.sessions.ownsToken(session, load.get('tok'))) {
      throw new BadLoad('wrong-identity', `A request sealed by ${session.id} held another's ID or token.`);
    }
    this.#checkFresh(session, nonce, Number(numberOf(load.get('ts'))));
    session.used = true;
    return { masterKey, ...verified(session, command, load, cipher, nonce) };
  }

  /** Opens a protocol 2 request. It is sealed with the key that every minion holds, so some of it is taken on trust. */
  openOldRequest(envelope: Dict): Verified {
    const { cipher } = this.broadcast;
    const { load, command, nonce } = openLoad(cipher, envelope);
    if (NAMELESS_IN_PROTOCOL_2.test(command)) return verified(undefined, command, load, cipher, nonce);
    const id = load.get('id');
    const session = typeof id === 'string' ? this.sessions.find(id) : undefined;
    if (!session) throw new BadLoad('no-session');
    if (session.used || !(TOKENLESS_IN_PROTOCOL_2.test(command) || this.sessions.ownsToken(session, load.get('tok')))) {
      throw new BadLoad('wrong-identity', `A protocol 2 request could not prove that it came from ${session.id}.`);
    }
    return { ...verified(session, command, load, cipher, nonce), masterKey: [...(session.newer?.keys() ?? [])].at(-1) };
  }

  /** Returns the minion that a subscriber's first message proves it to be. */
  subscriber(envelope: Value): MinionPrincipal | undefined {
    const sealed = envelope instanceof Dict ? bytesOf(envelope.get('load')) : undefined;
    const greeting = sealed && this.broadcast.openGreeting(sealed);
    if (!(greeting instanceof Dict)) return undefined;
    const id = greeting.get('id');
    const session = typeof id === 'string' ? this.sessions.find(id) : undefined;
    return session && this.sessions.ownsToken(session, greeting.get('tok')) ? principal(session, greeting) : undefined;
  }

  /** Returns whether the sender's key is still accepted, after its request has waited. */
  stillValid({ session }: Pick<Verified, 'session'>): boolean {
    return session === undefined || this.sessions.find(session.id)?.pem === session.pem;
  }

  #checkFresh(session: MinionSession, nonce: string, ts: number): void {
    if (!Number.isFinite(ts)) throw new BadLoad('malformed', `A request from ${session.id} had no time stamp.`);
    const age = Math.round(Date.now() / 1000 - ts);
    if (this.#ttlSeconds > 0 && Math.abs(age) > this.#ttlSeconds) {
      const apart = `${Math.abs(age)} s ${age > 0 ? 'ago' : 'ahead'}`;
      throw new BadLoad('expired', `A request from ${session.id} was stamped ${apart}, past 'request_server_ttl'.`);
    }
    if (session.replays.admit(nonce, ts)) return;
    session.spent = true;
    throw new BadLoad('replay', `A request from ${session.id} was a replay, or its clock has gone back.`);
  }
}

function cipherOf(session: MinionSession, envelope: Dict): [NewerKey, Cipher] {
  const sealed = session.newer && bytesOf(envelope.get('load'));
  for (const [masterKey, { cipher }] of session.newer ?? []) {
    if (sealed && cipher.open(sealed) !== undefined) return [masterKey, cipher];
  }
  return [undefined, session.cipher];
}

function openLoad(cipher: Cipher, envelope: Dict): { load: Dict; command: string; nonce: string } {
  const sealed = bytesOf(envelope.get('load'));
  const load = sealed && cipher.open(sealed);
  if (load === undefined) throw new BadLoad('no-session');
  const [command, nonce] = load instanceof Dict ? [load.get('cmd'), load.get('nonce')] : [];
  if (!(load instanceof Dict) || typeof command !== 'string' || typeof nonce !== 'string' || !NONCE.test(nonce)) {
    throw new BadLoad('malformed', 'A sealed request had no command or no nonce.');
  }
  return { load, command, nonce };
}

function principal(session: MinionSession | undefined, load: Dict): MinionPrincipal {
  return { id: session?.id ?? '', extended: announcesExtensions(load) } as MinionPrincipal;
}

function verified(
  session: MinionSession | undefined,
  command: string,
  load: Dict,
  cipher: Cipher,
  nonce: string,
): Verified {
  const who = principal(session, load);
  for (const field of ['tok', 'nonce', 'ts', EXTENSIONS_FIELD]) load.delete(field);
  return { who, session, command, load, cipher, nonce };
}
