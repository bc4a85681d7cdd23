import { generateKeyPairSync } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import { bytesOf, unpack } from '../../src/protocol/codec.js';
import { Cipher, newNonce } from '../../src/protocol/crypto/cipher.js';
import { parseKeyPair } from '../../src/protocol/crypto/keys.js';
import { decrypt } from '../../src/protocol/crypto/rsa.js';
import { TICKET, TICKET_FIELD, type Ticket } from '../../src/protocol/crypto/ticket.js';
import { signX931, TOKEN_MESSAGE } from '../../src/protocol/crypto/x931.js';
import {
  EXTENSIONS_FIELD,
  EXTENSIONS_VERSION,
  FILE_STATS_COMMAND,
  PRESENCE_TOPIC_PREFIX,
  PULL_COMMAND,
  readPullReply,
  WANTED_KEY_FIELD,
  writePull,
} from '../../src/protocol/extensions.js';
import { STAT } from '../../src/protocol/file-questions.js';
import { fnmatch } from '../../src/value/glob.js';
import { Dict, dict, type Value } from '../../src/value/value.js';
import { type Link, openLink } from './links.js';

export type MasterConfig = Readonly<Record<string, unknown>>;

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

  static async open(config: MasterConfig) {
    const requests = new Requests();
    requests.#link = await openLink(config, 'REQ', (reply) => requests.#waiting?.resolve(reply));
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

export interface Behaviour {
  /** It speaks as our minion does, and otherwise as Salt's. */
  readonly ours?: boolean;
  readonly grains?: Dict;
  /** A highstate checks these files, returns a result for each, and then reports how that went. */
  readonly highstate?: { readonly files: readonly string[]; readonly onEnd: (error?: unknown) => void };
}

/** Has two connections of its own, as a minion has, and answers every job but a highstate with True. */
export class SimulatedMinion {
  #requests: Requests | undefined;
  #subscription: Link | undefined;
  #session!: Cipher;
  #broadcast!: Cipher;
  #ticket: Ticket | undefined;

  constructor(
    readonly id: string,
    private readonly master: MasterConfig,
    private readonly identity: ReturnType<typeof sharedIdentity>,
    private readonly behaviour: Behaviour = {},
  ) {}

  /** Signs in and subscribes. It fetches pillar too, unless it is ours and has been in before. */
  async join() {
    const { ours } = this.behaviour;
    const [tcp, returning] = [this.master.transport === 'tcp', this.#ticket !== undefined];
    this.#requests = await Requests.open(this.master);
    await this.#signIn(this.#requests);
    const topic = ours && !tcp ? PRESENCE_TOPIC_PREFIX + newNonce() : undefined;
    this.#subscription = await openLink(this.master, 'SUB', (publish) => this.#answer(publish as Dict), topic);
    if (tcp) {
      const greeting = this.#broadcast.seal(dict({ id: this.id, tok: this.identity.token, ...this.#marker }));
      this.#subscription.send(dict({ enc: 'aes', version: 3, load: greeting }));
    }
    const pull = () => this.#ask(PULL_COMMAND, writePull({ topic, starting: false, unfinished: [], passed: [] }));
    while (ours && !readPullReply(await pull()).heard) await pause(20);
    if (!returning) await this.#fetchPillar();
    for (const tag of returning && tcp ? ['minion_start', `salt/minion/${this.id}/start`] : []) {
      await this.#ask('_minion_event', dict({ tag, data: `Minion ${this.id} started`, pretag: null }));
    }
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

  get #marker() {
    return this.behaviour.ours ? { [EXTENSIONS_FIELD]: EXTENSIONS_VERSION } : {};
  }

  async #signIn(requests: Requests) {
    const [nonce, ticket] = [newNonce(), this.#ticket];
    const load = dict({
      cmd: '_auth',
      id: this.id,
      nonce,
      pub: this.identity.publicPem,
      ...ALGORITHMS,
      ...this.#marker,
    });
    const cipher = ticket && new Cipher(ticket.secret);
    const proof = cipher?.seal(dict({ nonce, tok: this.identity.token }));
    if (this.behaviour.ours) load.set(WANTED_KEY_FIELD, '');
    if (proof) load.set(TICKET_FIELD, dict({ issued: ticket?.issued, proof }));
    const reply = await requests.exchange(dict({ enc: 'clear', version: 3, load }));
    const [resumed, signed] = [TICKET_FIELD, 'load'].map((name) => reply instanceof Dict && bytesOf(reply.get(name)));
    const grant = resumed ? cipher?.open(resumed, nonce) : signed && unpack(signed);
    if (!(grant instanceof Dict && grant.has('aes'))) throw new Error(`${this.id} was not accepted`);
    const keyIn = (field: string) =>
      resumed
        ? grant.get(field)
        : decrypt(this.identity.privateKey, bytesOf(grant.get(field)) as Buffer, ALGORITHMS.enc_algo);
    [this.#broadcast, this.#session] = ['aes', 'session'].map((field) => new Cipher(String(keyIn(field))));
    const given = bytesOf(grant.get(TICKET_FIELD));
    if (given) this.#ticket = TICKET.read(this.#session.open(given), 'The ticket');
  }

  /** Gives the sealed reply, asking again while the master says that it is busy. */
  async #request(cmd: string, fields: Dict): Promise<{ reply: Value | undefined; nonce: string }> {
    for (let waitMs = 100; ; waitMs = Math.min(waitMs * 2, 3000)) {
      const nonce = newNonce();
      const stamp = { cmd, id: this.id, nonce, ts: Math.floor(Date.now() / 1000), tok: this.identity.token };
      const load = this.#session.seal(fields.update(dict({ ...stamp, ...this.#marker })));
      const reply = await this.#requests?.exchange(dict({ enc: 'aes', version: 3, id: this.id, load, ...ALGORITHMS }));
      if (reply !== 'try later') return { reply, nonce };
      await pause(waitMs);
    }
  }

  async #ask(cmd: string, fields: Dict) {
    const { reply, nonce } = await this.#request(cmd, fields);
    const answer = this.#session.open(bytesOf(reply) ?? Buffer.of(), nonce);
    if (answer === undefined) throw new Error(`${this.id} got no answer to ${cmd}`);
    return answer;
  }

  async #fetchPillar() {
    const asked = { ver: '2', grains: this.behaviour.grains ?? dict({ id: this.id }), saltenv: null, pillarenv: null };
    const { reply } = await this.#request(
      '_pillar',
      dict({ ...asked, pillar_override: dict(), extra_minion_data: dict() }),
    );
    if (!(reply instanceof Dict && reply.has('key'))) throw new Error(`${this.id} got no pillar`);
  }

  #answer(publish: Dict) {
    const job = this.#broadcast.open(bytesOf(publish.get('load')) as Buffer);
    if (!(job instanceof Dict)) return;
    const [fun, target] = [job.get('fun'), job.get('tgt')];
    if (!(Array.isArray(target) ? target.includes(this.id) : fnmatch(this.id, String(target)))) return;
    const send = (result: Value) =>
      this.#request(
        '_return',
        dict({ jid: job.get('jid'), fun, fun_args: [], return: result, retcode: 0, success: true }),
      );
    const { highstate } = this.behaviour;
    if (fun === 'state.apply' && highstate) {
      this.#highstate(highstate.files)
        .then(send)
        .then(() => highstate.onEnd(), highstate.onEnd);
    } else {
      // A return that is lost shows as a missing result.
      send(fun === 'saltutil.find_job' ? dict() : true).catch(() => {});
    }
  }

  async #highstate(files: readonly string[]) {
    await this.#fetchPillar();
    const found: Value[] = [];
    while (this.behaviour.ours && found.length < files.length) {
      const questions = files.slice(found.length).map((path) => [STAT, 'base', path]);
      const reply = (await this.#ask(FILE_STATS_COMMAND, dict({ files: [], questions }))) as Dict;
      found.push(...(reply.get('answers') as Value[]));
    }
    for (const path of files.slice(found.length)) found.push(await this.#ask(STAT, dict({ path, saltenv: 'base' })));
    if (!found.every((answer) => Array.isArray(answer) && answer[0])) throw new Error(`${this.id} missed a file`);
    const entries = files.map((path, at) => {
      const name = `/etc/${path}`;
      const entry = { name, changes: dict(), result: true, comment: `File ${name} is in the correct state` };
      const details = { __sls__: 'site', __id__: name, __run_num__: at, start_time: '12:00:00.000000', duration: at };
      return [`file_|-${name}_|-${name}_|-managed`, dict({ ...entry, ...details })] as const;
    });
    return new Dict(entries);
  }
}
