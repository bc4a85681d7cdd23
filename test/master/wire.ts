import { generateKeyPairSync } from 'node:crypto';
import { connect } from 'node:net';
import { join } from 'node:path';
import { LiveConfig } from '../../src/config/live.js';
import { loadConfig } from '../../src/config/load.js';
import { silentLogger } from '../../src/core/logger.js';
import { runMaster } from '../../src/master/master.js';
import { bytesOf, unpack } from '../../src/protocol/codec.js';
import { Cipher, newNonce } from '../../src/protocol/crypto/cipher.js';
import { parseKeyPair } from '../../src/protocol/crypto/keys.js';
import { decrypt, verify } from '../../src/protocol/crypto/rsa.js';
import { signX931 } from '../../src/protocol/crypto/x931.js';
import { decodeEvent, eventSocketPaths, eventStream } from '../../src/protocol/events/framing.js';
import { linkSettings } from '../../src/protocol/settings.js';
import { loadTransport } from '../../src/protocol/transports/load.js';
import { Dict, dict, Float, type Value } from '../../src/value/value.js';
import { freePort } from '../support/fleet.js';
import { makeFolder, removeFolder, writeTree } from '../support/folders.js';

/** Plain objects as Values, and back. Unlike a trip through JSON, these keep bytes. */
export function toWire(data): Value {
  if (Array.isArray(data)) return data.map(toWire);
  if (data?.constructor !== Object) return data;
  return new Dict(Object.entries(data).flatMap(([key, item]) => (item === undefined ? [] : [[key, toWire(item)]])));
}

export function fromWire(value) {
  if (Array.isArray(value)) return value.map(fromWire);
  if (value instanceof Float) return value.n;
  return value instanceof Dict ? Object.fromEntries([...value].map(([key, item]) => [key, fromWire(item)])) : value;
}

const pairs = new Map();

/** Making a key is slow, so all tests share a few, by name. */
export function keyPair(name: 'master' | 'a' | 'b') {
  if (!pairs.has(name)) {
    const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
    const privatePem = String(privateKey.export({ type: 'pkcs1', format: 'pem' }));
    const pair = parseKeyPair(privatePem, name);
    pairs.set(name, { ...pair, privatePem, token: signX931(pair.privateKey, 'salt') });
  }
  return pairs.get(name);
}

/** A master's folders and config. `@ROOT@` in the config stands for its folder. */
export async function masterSite(config = {}, files = {}) {
  const root = makeFolder();
  const settings = {
    id: 'boss',
    root_dir: root,
    pki_dir: join(root, 'pki'),
    cachedir: join(root, 'cache'),
    sock_dir: join(root, 'sock'),
    interface: '127.0.0.1',
    transport: 'tcp',
    ret_port: await freePort(),
    publish_port: await freePort(),
    auto_accept: true,
    file_roots: { base: [join(root, 'states')] },
    pillar_roots: { base: [join(root, 'pillar')] },
    ...config,
  };
  const text = JSON.stringify(settings).replaceAll('@ROOT@', root);
  writeTree(root, { 'conf/master': text, 'pki/master.pem': keyPair('master').privatePem, ...files });
  const { opts } = await loadConfig('master', join(root, 'conf'));
  const lines: string[] = [];
  const note = (line: string, cause?: unknown) => void lines.push(cause ? `${line} ${cause}` : line);
  return {
    root,
    opts,
    log: { ...silentLogger, info: note, warn: note, error: note },
    logged: () => lines.join('\n'),
    path: (...parts: string[]) => join(root, ...parts),
    remove: () => removeFolder(root),
  };
}

/** A whole master in this process, on real sockets. */
export async function startMaster(config = {}, files = {}) {
  return serveSite(await masterSite(config, files));
}

export async function serveSite(site: Awaited<ReturnType<typeof masterSite>>) {
  const { opts } = site;
  const stopping = new AbortController();
  const open: { close(): void }[] = [];
  let running = Promise.resolve();
  await new Promise<void>((ready, failed) => {
    running = runMaster(new LiveConfig(opts), site.log, stopping.signal, ready);
    running.catch(failed);
  });
  const transport = await loadTransport(opts.get('transport'));
  const at = (option) => ({ host: '127.0.0.1', port: opts.get(option) });
  const master = {
    ...site,
    async minion(id: string, key: 'a' | 'b' = 'a') {
      const link = await transport.connect(at('ret_port'), linkSettings(opts), stopping.signal);
      open.push(link);
      return new WireMinion(id, key, (envelope) => link.request(envelope, 60_000));
    },
    async signedIn(id: string, key: 'a' | 'b' = 'a') {
      const minion = await master.minion(id, key);
      const answer = await minion.signIn();
      if (!answer.aes) throw new Error(`${id} was not accepted: ${JSON.stringify(answer)}`);
      return minion;
    },
    async subscribe(minion: WireMinion, id = minion.id) {
      const proof = toWire({
        enc: 'aes',
        version: 3,
        load: minion.broadcast.seal(dict({ id, tok: minion.key.token })),
      });
      const subscription = { id, proof, onPublish: () => {} };
      const link = await transport.subscribe(at('publish_port'), linkSettings(opts), subscription, stopping.signal);
      open.push(link);
      return link;
    },
    /** What a listener on the event socket reads from now on. */
    async events() {
      const events: { tag: string; data }[] = [];
      const stream = eventStream(1 << 24);
      const socket = connect(eventSocketPaths(opts.get('sock_dir')).pub).on('data', (chunk) => {
        for (const message of stream.push(chunk)) {
          const { tag, data } = decodeEvent(message);
          events.push({ tag, data: fromWire(data) });
        }
      });
      open.push({ close: () => socket.destroy() });
      await new Promise((connected) => socket.once('connect', connected));
      return events;
    },
    async stop() {
      for (const link of open) link.close();
      stopping.abort();
      await running;
    },
    async close() {
      await master.stop();
      site.remove();
    },
  };
  return master;
}

export type TestMaster = Awaited<ReturnType<typeof serveSite>>;

/** Speaks the protocol one message at a time, so that a test can get any part of it wrong. */
export class WireMinion {
  readonly key;
  session!: Cipher;
  broadcast!: Cipher;
  broadcastKey = '';

  constructor(
    readonly id: string,
    key: 'a' | 'b',
    private readonly exchange: (envelope: Value) => Promise<Value>,
  ) {
    this.key = keyPair(key);
  }

  send(envelope) {
    return this.exchange(toWire(envelope));
  }

  /** The reply's fields, once its signature and nonce are checked; or the whole reply if it is unsigned. */
  async signIn(fields: Record<string, unknown> = {}, version = 3) {
    const load = { cmd: '_auth', id: this.id, nonce: newNonce(), pub: this.key.publicPem, ...fields };
    const reply = fromWire(await this.send({ enc: 'clear', version, load }));
    if (!reply.sig) return reply;
    const answer = this.#verified(reply.load, reply.sig, load.nonce, fields.sig_algo);
    if (answer.aes) {
      this.broadcastKey = this.decrypt(answer.aes, fields.enc_algo);
      this.broadcast = new Cipher(this.broadcastKey);
      this.session = new Cipher(this.decrypt(answer.session, fields.enc_algo));
    }
    return answer;
  }

  decrypt(block, algorithm?) {
    return String(decrypt(this.key.privateKey, bytesOf(block), algorithm ?? 'OAEP-SHA1'));
  }

  envelope(cmd: string, fields = {}, nonce = newNonce()) {
    const load = { cmd, id: this.id, nonce, ts: Math.floor(Date.now() / 1000), tok: this.key.token, ...fields };
    return { enc: 'aes', version: 3, id: this.id, load: this.session.seal(toWire(load)) };
  }

  /** The opened reply, or `{unsealed}` for a refusal. */
  async request(cmd: string, fields = {}) {
    const nonce = newNonce();
    const reply = await this.send(this.envelope(cmd, fields, nonce));
    const opened = reply instanceof Uint8Array ? this.session.open(reply, nonce) : undefined;
    return opened === undefined ? { unsealed: reply } : fromWire(opened);
  }

  async pillar(fields = {}) {
    const nonce = newNonce();
    const reply = fromWire(await this.send(this.envelope('_pillar', { grains: {}, ver: '2', ...fields }, nonce)));
    if (!reply.key) return { unsealed: reply };
    const signed = fromWire(new Cipher(this.decrypt(reply.key)).open(reply.pillar));
    return this.#verified(signed.data, signed.sig, nonce).pillar;
  }

  #verified(data, signature, nonce, algorithm?) {
    const { publicKey } = keyPair('master');
    if (!verify(publicKey, bytesOf(data), bytesOf(signature), algorithm ?? 'PKCS1v15-SHA1')) {
      throw new Error("the reply does not bear the master's signature");
    }
    const fields = fromWire(unpack(bytesOf(data)));
    if (fields.nonce !== nonce) throw new Error("the reply does not hold the request's nonce");
    return fields;
  }
}
