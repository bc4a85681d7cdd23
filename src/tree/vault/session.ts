import { str } from '../../value/repr.js';
import { numberField } from '../../value/shape.js';
import type { Dict } from '../../value/value.js';
import { hasStatus, type VaultRequest, type VaultServer } from './server.js';

/** A token that would expire sooner than this is replaced. */
const SHORTEST_LIFE_MS = 10_000;

/** A token and the server that it is for. `auth` is Vault's description of it. */
export interface Grant {
  readonly server: VaultServer;
  readonly auth: Dict;
}

interface Token {
  readonly server: VaultServer;
  readonly id: string;
  readonly expires: number;
  usesLeft: number;
}

/** Sends one job's requests, and gets a new token whenever the last is used up or about to expire. */
export class VaultSession {
  /** The mounts that the job has met, each with whether it keeps versions. */
  readonly mounts: Map<string, boolean> = new Map();
  #token: Token | undefined;

  constructor(private readonly obtain: () => Promise<Grant>) {}

  async send(request: VaultRequest): Promise<Dict> {
    const kept = this.#token;
    if (kept && kept.usesLeft > 0 && kept.expires - performance.now() > SHORTEST_LIFE_MS) {
      try {
        return await use(kept, request);
      } catch (error) {
        // The token may have been revoked, or the policies changed.
        if (!hasStatus(error, 403)) throw error;
      }
    }
    const { server, auth } = await this.obtain();
    const expires = performance.now() + (numberField(auth, 'lease_duration') || Infinity) * 1000;
    const usesLeft = numberField(auth, 'num_uses') || Infinity;
    this.#token = { server, id: str(auth.get('client_token') ?? ''), expires, usesLeft };
    return use(this.#token, request);
  }
}

function use(token: Token, request: VaultRequest): Promise<Dict> {
  // Vault does not count this question as a use.
  if (!request.path.startsWith('sys/internal/ui/mounts/')) token.usesLeft--;
  return token.server.send(request, token.id);
}
