import { generateKeyPairSync } from 'node:crypto';
import { bytesOf, unpack } from '../../src/protocol/codec.js';
import { Cipher, newNonce } from '../../src/protocol/crypto/cipher.js';
import { parseKeyPair } from '../../src/protocol/crypto/keys.js';
import { decrypt } from '../../src/protocol/crypto/rsa.js';
import { signX931, TOKEN_MESSAGE } from '../../src/protocol/crypto/x931.js';
import { fnmatch } from '../../src/value/glob.js';
import { Dict, dict, type Value } from '../../src/value/value.js';
import type { Node } from '../../test/support/fleet.js';
import { type Link, openLink } from './links.js';

const ALGORITHMS = { enc_algo: 'OAEP-SHA1', sig_algo: 'PKCS1v15-SHA1' } as const;

/** Making a key takes a quarter of a second, so simulated minions share one. */
export function sharedIdentity() {
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const pair = parseKeyPair(String(privateKey.export({ type: 'pkcs1', format: 'pem' })), 'the simulator');
  return { ...pair, token: signX931(pair.privateKey, TOKEN_MESSAGE) };
}

/** Runs `work` on every item, at most `width` at a time. */
export async function inParallel<T>(items: Iterable<T>, width: number, work: (item: T) => Promise<unknown>) {
  const queue = items[Symbol.iterator]();
  const worker = async () => {
    for (let next = queue.next(); !next.done; next = queue.next()) await work(next.value);
  };
  await Promise.all(Array.from({ length: width }, worker));
}

/** One request connection, with one request in flight at a time, as a stock minion has. */
class Requests {
  #turn: Promise<unknown> = Promise.resolve();
  #waiting: { resolve(reply: Value): void; reject(error: Error): void } | undefined;
  #link!: Link;

  static async open({ config }: Node) {
    const requests = new Requests();
    requests.#link = await openLink(String(config.transport), Number(config.ret_port), 'REQ', (reply) =>
      requests.#waiting?.resolve(reply),
    );
    requests.#link.socket.on('close', () => requests.#waiting?.reject(new Error('the master closed the connection')));
    return requests;
  }

  exchange(envelope: Value) {
    const reply = this.#turn.then(
      () =>
        new Promise<Value>((resolve, reject) => {
          this.#waiting = { resolve, reject };
          this.#link.send(envelope);
        }),
    );
    this.#turn = reply;
    return reply;
  }

  /** With a reset, so that a hundred thousand closed connections do not use up the ports. */
  reset() {
    this.#link.socket.resetAndDestroy();
  }

  close() {
    this.#link.socket.destroy();
  }
}

/** Speaks as a stock minion does, on two connections of its own, and answers every job with True. */
export class SimulatedMinion {
  #requests: Requests | undefined;
  #subscription: Link | undefined;
  #session!: Cipher;
  #broadcast!: Cipher;

  constructor(
    readonly id: string,
    private readonly master: Node,
    private readonly identity: ReturnType<typeof sharedIdentity>,
    private readonly grains: Dict = dict({ id }),
  ) {}

  /** Signs in, subscribes and fetches pillar. */
  async join() {
    const { transport, publish_port } = this.master.config;
    this.#requests = await Requests.open(this.master);
    const grant = await this.#signIn(this.#requests);
    [this.#broadcast, this.#session] = ['aes', 'session'].map((field) => this.#cipherIn(grant, field));
    this.#subscription = await openLink(String(transport), Number(publish_port), 'SUB', (publish) =>
      this.#answer(publish as Dict),
    );
    if (transport === 'tcp') {
      this.#subscription.send(
        dict({ enc: 'aes', version: 3, load: this.#broadcast.seal(dict({ id: this.id, tok: this.identity.token })) }),
      );
    }
    const asked = { cmd: '_pillar', ver: '2', grains: this.grains, saltenv: null, pillarenv: null };
    const pillar = await this.#request(dict({ ...asked, pillar_override: dict(), extra_minion_data: dict() }));
    if (!(pillar instanceof Dict && pillar.has('key'))) throw new Error(`${this.id} got no pillar`);
  }

  /** Signs in once more on a new connection, and closes that. */
  async signInAgain() {
    const requests = await Requests.open(this.master);
    await this.#signIn(requests);
    requests.reset();
  }

  /** Stays connected, and reads no more publishes. */
  stall() {
    this.#subscription?.socket.pause();
  }

  leave() {
    this.#requests?.close();
    this.#subscription?.socket.destroy();
  }

  async #signIn(requests: Requests) {
    const load = dict({ cmd: '_auth', id: this.id, nonce: newNonce(), pub: this.identity.publicPem, ...ALGORITHMS });
    const reply = await requests.exchange(dict({ enc: 'clear', version: 3, load }));
    const signed = reply instanceof Dict ? bytesOf(reply.get('load')) : undefined;
    const grant = signed && unpack(signed);
    if (grant instanceof Dict && grant.has('aes')) return grant;
    throw new Error(`${this.id} was not accepted`);
  }

  #cipherIn(grant: Dict, field: string) {
    return new Cipher(
      String(decrypt(this.identity.privateKey, bytesOf(grant.get(field)) as Buffer, ALGORITHMS.enc_algo)),
    );
  }

  #request(load: Dict) {
    load.update(dict({ id: this.id, nonce: newNonce(), ts: Math.floor(Date.now() / 1000), tok: this.identity.token }));
    return this.#requests?.exchange(
      dict({ enc: 'aes', version: 3, id: this.id, load: this.#session.seal(load), ...ALGORITHMS }),
    );
  }

  #answer(publish: Dict) {
    const job = this.#broadcast.open(bytesOf(publish.get('load')) as Buffer);
    if (!(job instanceof Dict)) return;
    const [fun, target] = [job.get('fun'), job.get('tgt')];
    if (!(Array.isArray(target) ? target.includes(this.id) : fnmatch(this.id, String(target)))) return;
    const result = fun === 'saltutil.find_job' ? dict() : true;
    const load = dict({
      cmd: '_return',
      jid: job.get('jid'),
      fun,
      fun_args: [],
      return: result,
      retcode: 0,
      success: true,
    });
    // A return that is lost shows as a missing result.
    this.#request(load)?.catch(() => {});
  }
}
