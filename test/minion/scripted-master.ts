import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { LiveConfig } from '../../src/config/live.js';
import { loadConfig } from '../../src/config/load.js';
import { messageOf } from '../../src/core/errors.js';
import { silentLogger } from '../../src/core/logger.js';
import { runMinion } from '../../src/minion/minion.js';
import { bytesOf, pack } from '../../src/protocol/codec.js';
import { Cipher, newKeyString } from '../../src/protocol/crypto/cipher.js';
import { encrypt, signSync } from '../../src/protocol/crypto/rsa.js';
import { keyDigest, signX931 } from '../../src/protocol/crypto/x931.js';
import { serverSettings } from '../../src/protocol/settings.js';
import { loadTransport } from '../../src/protocol/transports/load.js';
import { Dict, dict, type Value } from '../../src/value/value.js';
import { testKeys } from '../protocol/keys.js';
import { Fleet, until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';
import { toDict, toPlain, toValue } from '../support/values.js';

const signed = (keys, bytes: Buffer) => signSync(keys.privateKey, bytes, 'PKCS1v15-SHA1');
const forMinion = (text: string) => encrypt(testKeys('minion').publicKey, text, 'OAEP-SHA1');

/** A stock master on loopback that a test can make misbehave, and a minion of its own in this process. */
export class ScriptedMaster {
  readonly fleet = Fleet.forTest();
  keys = testKeys('master');
  broadcastKey = newKeyString();
  sessionKey = newKeyString();
  pillar = {};
  signIns = 0;
  /** With a list here it is our master, and hands over these jobs at each pull. */
  offered: object[] | undefined;
  /** The sealed loads that it has been sent, as plain data. */
  readonly requests = [];
  readonly log: string[] = [];
  /** Each replaces the honest reply, unless it gives undefined. */
  onSignIn: (nonce: string) => Value | undefined = () => undefined;
  onRequest: (load: Dict) => Value | undefined = () => undefined;
  node;
  #publisher;
  #subscribed = false;
  #jobs = 0;

  static async start(config = {}) {
    const master = new ScriptedMaster();
    const { opts } = await loadConfig('master', (await master.fleet.master()).configDir);
    const [transport, at, settings] = [
      await loadTransport('tcp'),
      { host: '127.0.0.1', port: 0 },
      serverSettings(opts),
    ];
    const requests = await transport.serveRequests(at, settings, {
      log: silentLogger,
      onRequest: ({ envelope, reply }) => reply(master.#answer(envelope)),
    });
    master.#publisher = await transport.servePublishes(at, settings, {
      log: silentLogger,
      identify: () => 'web1',
      onSubscriber: (_, connected) => {
        master.#subscribed = connected;
      },
    });
    onTestFinished(() => Promise.all([requests.close(), master.#publisher.close()]).then(() => {}));
    const address = { interface: at.host, ret_port: requests.port, publish_port: master.#publisher.port };
    master.node = master.fleet.minion({ config: { ...address, transport: 'tcp' } }, 'web1', {
      acceptance_wait_time: 0,
      skip_grains: true,
      ...config,
    });
    master.writePki({ 'minion.pem': testKeys('minion').privatePem });
    return master;
  }

  writePki(files) {
    writeTree(join(this.node.root, 'pki'), files);
    chmodSync(join(this.node.root, 'pki'), 0o700);
  }

  async host(signal = new AbortController().signal) {
    const note = (message, cause) => void this.log.push(cause ? `${message}: ${messageOf(cause)}` : message);
    const { opts } = await loadConfig('minion', this.node.configDir);
    return { opts, log: { ...silentLogger, warn: note, error: note }, signal };
  }

  /** `ended` gives the error that stopped the minion, if one did. */
  async startMinion() {
    const stopping = new AbortController();
    const { opts, log, signal } = await this.host(stopping.signal);
    const ended = runMinion(new LiveConfig(opts), log, signal, () => {}).catch((error) => error);
    const stop = async () => {
      stopping.abort();
      await ended;
      await until(() => !this.#subscribed);
    };
    onTestFinished(stop);
    return { ended, stop };
  }

  async joined() {
    const before = this.sent('_minion_event').length;
    const minion = await this.startMinion();
    await until(() => this.#subscribed && this.sent('_minion_event').length >= before + 2);
    return minion;
  }

  sent(command: string) {
    return this.requests.filter(({ cmd }) => cmd === command);
  }

  signedReply(fields: Dict, keys = this.keys) {
    const load = pack(fields);
    return dict({ enc: 'clear', load, sig: signed(keys, load) });
  }

  acceptance(nonce: string, changes = {}) {
    const [aes, session] = [this.broadcastKey, this.sessionKey].map(forMinion);
    const sig = signX931(this.keys.privateKey, keyDigest(this.broadcastKey));
    return dict({
      pub_key: this.keys.publicPem,
      publish_port: this.#publisher.port,
      nonce,
      aes,
      session,
      sig,
      saltpan: this.offered && 1,
      ...changes,
    });
  }

  pillarReply(nonce: Value, keys = this.keys) {
    const keyString = newKeyString();
    const key = forMinion(keyString);
    const data = pack(dict({ key, pillar: toValue(this.pillar), nonce }));
    return dict({ key, pillar: new Cipher(keyString).seal(dict({ data, sig: signed(keys, data) })) });
  }

  sealedReply(load: Dict, value: Value) {
    return new Cipher(this.sessionKey).seal(value, load.get('nonce'));
  }

  /** Gives the job's ID. `signer: null` leaves the publish unsigned. */
  publish(fun, arg = [], { signer = this.keys, ...changes } = {}) {
    const serial = ++this.#jobs;
    const job = { fun, arg, tgt: '*', tgt_type: 'glob', jid: String(1000 + serial), user: 'root', serial, ...changes };
    const load = new Cipher(this.broadcastKey).seal(toDict(job));
    this.#publisher.publish(pack(dict({ enc: 'aes', load, sig: signer ? signed(signer, load) : undefined })));
    return job.jid;
  }

  returnOf(jid: string) {
    return until(() => this.sent('_return').findLast((load) => load.jid === jid));
  }

  run(fun, arg = [], changes = {}) {
    return this.returnOf(this.publish(fun, arg, changes));
  }

  #answer(envelope: Dict): Value {
    if (envelope.get('enc') === 'clear') {
      this.signIns++;
      const nonce = envelope.get('load').get('nonce');
      return this.onSignIn(nonce) ?? this.signedReply(this.acceptance(nonce));
    }
    const load = new Cipher(this.sessionKey).open(bytesOf(envelope.get('load')));
    if (!(load instanceof Dict)) return 'bad load';
    load.delete('tok');
    this.requests.push(toPlain(load));
    const scripted = this.onRequest(load);
    if (scripted !== undefined) return scripted;
    if (this.offered && load.get('cmd') === '_saltpan_pull')
      return this.sealedReply(load, toDict({ heard: true, clock: 0, jobs: load.get('starting') ? [] : this.offered }));
    if (this.offered && load.get('cmd') === '_return') return this.sealedReply(load, dict({ outcome: 'stored' }));
    return load.get('cmd') === '_pillar' ? this.pillarReply(load.get('nonce')) : this.sealedReply(load, null);
  }
}
