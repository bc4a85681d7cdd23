import { type KeyObject, timingSafeEqual } from 'node:crypto';
import { BoundedCache } from '../../core/bounded-cache.js';
import { bytesOf } from '../../protocol/codec.js';
import { Cipher, newKeyString } from '../../protocol/crypto/cipher.js';
import { parsePublicKey } from '../../protocol/crypto/keys.js';
import { TOKEN_MESSAGE, verifyX931 } from '../../protocol/crypto/x931.js';
import type { Value } from '../../value/value.js';
import type { NewerKey } from './keys/master-keys.js';
import { ReplayWindow } from './replay-window.js';

/** A minion whose session is dropped signs in again. */
const MOST_SESSIONS = 100_000;
const MOST_PARSED_KEYS = 1024;

/** What the master shares with one minion that has signed in. It lives in memory, so a restart ends it. */
export class MinionSession {
  readonly keyString = newKeyString();
  readonly cipher = new Cipher(this.keyString);
  readonly replays = new ReplayWindow();
  /** A request was refused as a replay. In case it was honest, the next sign-in gets a new session. */
  spent = false;
  /** The minion has used the session key, so nobody may speak for it in the older protocol. */
  used = false;
  /** The minion's `tok`, once verified. It is constant for a key. */
  token: Buffer | undefined;
  /** The master's key in the last request since the last sign-in, or null if there has been none. */
  confirmed: NewerKey | null = null;
  /** Each newer key of the master's has a session key of its own, so a request proves which one its sender trusts. */
  newer: Map<string, { readonly keyString: string; readonly cipher: Cipher }> | undefined;

  constructor(
    readonly id: string,
    readonly pem: string,
    readonly began: number,
  ) {}

  /** Returns the session key for a sign-in. */
  grant(masterKey: NewerKey): string {
    this.confirmed = null;
    if (masterKey === undefined) return this.keyString;
    this.newer ??= new Map();
    const keyString = this.newer.get(masterKey)?.keyString ?? newKeyString();
    this.newer.set(masterKey, { keyString, cipher: new Cipher(keyString) });
    return keyString;
  }
}

export class MinionSessions {
  readonly #sessions = new BoundedCache<string, MinionSession>(MOST_SESSIONS);
  readonly #parsedKeys = new BoundedCache<string, { pem: string; key: KeyObject }>(MOST_PARSED_KEYS);

  constructor(readonly lifetimeMs: number) {}

  find(id: string): MinionSession | undefined {
    const session = this.#sessions.get(id);
    return session && performance.now() - session.began < this.lifetimeMs ? session : undefined;
  }

  /**
   * A minion's processes sign in separately, so they must all be given the same session. One that a ticket opens is as
   * old as that ticket, so a full sign-in is due when it ends.
   */
  open(id: string, pem: string, ageMs = 0): MinionSession {
    const known = this.find(id);
    if (known?.pem === pem && !known.spent) return known;
    const session = new MinionSession(id, pem, performance.now() - ageMs);
    this.#sessions.set(id, session);
    return session;
  }

  /** Makes every minion sign in again. */
  clear(): void {
    this.#sessions.clear();
  }

  revoke(id: string): void {
    this.#sessions.delete(id);
    this.#parsedKeys.delete(id);
  }

  /** Returns undefined if the text is not a usable key. */
  publicKey(id: string, pem: string): KeyObject | undefined {
    const parsed = this.#parsedKeys.get(id);
    if (parsed?.pem === pem) return parsed.key;
    const key = parsePublicKey(pem);
    if (key) this.#parsedKeys.set(id, { pem, key });
    return key;
  }

  /** Returns whether `tok` was made with the session's accepted key. */
  ownsToken(session: MinionSession, tok: Value | undefined): boolean {
    const token = bytesOf(tok);
    if (!token) return false;
    if (token.length === session.token?.length && timingSafeEqual(token, session.token)) return true;
    const key = this.publicKey(session.id, session.pem);
    if (!key || !verifyX931(key, TOKEN_MESSAGE, token)) return false;
    // The token is copied, since a slice would keep the whole request in memory.
    session.token = Buffer.alloc(token.length, token);
    return true;
  }
}
