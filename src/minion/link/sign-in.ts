import type { KeyObject } from 'node:crypto';
import { join } from 'node:path';
import type { Opts } from '../../config/opts.js';
import { writeAtomic } from '../../core/atomic-write.js';
import { messageOf, SaltError } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import { bytesOf, unpack } from '../../protocol/codec.js';
import { Cipher } from '../../protocol/crypto/cipher.js';
import { JOIN_FAULTS, joinTokenId, namesMaster, proveJoinToken } from '../../protocol/crypto/join-token.js';
import { KEY_CHAIN, keysFrom, readChain } from '../../protocol/crypto/key-chain.js';
import { fingerprint, keyFault, normalisePem, parsePublicKey, readKeyFile } from '../../protocol/crypto/keys.js';
import { decrypt, verify } from '../../protocol/crypto/rsa.js';
import { TICKET, TICKET_FIELD, type Ticket } from '../../protocol/crypto/ticket.js';
import { keyDigest, verifyX931 } from '../../protocol/crypto/x931.js';
import { ENVELOPE_LIMITS } from '../../protocol/envelope.js';
import {
  announcesExtensions,
  EXTENSIONS_FIELD,
  EXTENSIONS_VERSION,
  JOIN_FAULT_FIELD,
  JOIN_FIELD,
  KEY_CHAIN_FIELD,
  MESSAGE_LIMIT_FIELD,
  RETURN_PARTS_FIELD,
  WANTED_KEY_FIELD,
} from '../../protocol/extensions.js';
import { textField } from '../../value/shape.js';
import { Dict, dict, type Value } from '../../value/value.js';
import type { Identity } from './identity.js';

export const PROTOCOL_VERSION = 3;

/** A grant is what an accepted sign-in gives. It is plain data, so that a job process can use the daemon's. */
export interface Grant {
  readonly masterPem: string;
  readonly broadcastKey: string;
  readonly sessionKey: string;
  readonly publishPort: number;
  readonly extended: boolean;
  /** The limit is in bytes. Only our master states one. */
  readonly messageLimit?: number;
  /** The master takes a result in parts. */
  readonly takesParts?: boolean;
  /** The master can rotate its key, and takes a minion's rotated one. */
  readonly rotates?: boolean;
  /** With this the next sign-in needs no RSA. */
  readonly ticket?: Ticket;
  /** The address that gave this grant. The master's name may have others, which lead to other masters. */
  readonly address?: string;
}

/** `rejected` is only for a refusal that the pinned key signed. The others are all worth another try. */
type Refusal = 'pending' | 'full' | 'rejected' | 'untrusted';

/** The master answered, but did not let us in or could not be trusted. */
export class SignInError extends SaltError {
  override name = 'SignInError';

  constructor(
    readonly refusal: Refusal,
    message: string,
  ) {
    super(message);
  }
}

const TOO_OLD =
  'so it is too old to be trusted. Upgrade the master first, to Saltpan or to Salt 3006.12, 3007.4 or later.';

interface SignedReply {
  readonly bytes: Buffer;
  readonly signature: Buffer;
  readonly fields: Dict;
}

/** Says whether the offered key is a trusted one, or follows from a trusted one through the master's rotations. */
type Follows = (isTrusted: (pem: string) => boolean) => boolean;

/** One sign-in: its request, and the checks on its reply. */
export class SignIn {
  readonly #pinPath: string;
  readonly #joinToken: string | undefined;

  constructor(
    private readonly opts: Opts,
    private readonly identity: Identity,
    private readonly nonce: string,
    private readonly log?: Logger,
    /** The last grant, whose ticket is offered. */
    private readonly earlier?: Grant,
  ) {
    this.#pinPath = join(opts.get('pki_dir'), 'minion_master.pub');
    this.#joinToken = opts.get('join_token')?.trim() || undefined;
  }

  /** The optional `token` is left out: a signature over our nonce already proves that the master holds its key. */
  async request(grains: Dict, takesNewestKey: boolean): Promise<Dict> {
    const { id, keys, chain, encAlgorithm, sigAlgorithm } = this.identity;
    const pinned = takesNewestKey ? undefined : await readKeyFile(this.#pinPath);
    const joinToken = this.#joinToken;
    const offered = this.opts.get('autosign_grains').map((name) => [name, grains.get(name) ?? null] as const);
    const load = dict({
      cmd: '_auth',
      id,
      nonce: this.nonce,
      pub: keys.publicPem,
      enc_algo: encAlgorithm,
      sig_algo: sigAlgorithm,
      autosign_grains: offered.length > 0 ? new Dict(offered) : undefined,
      [EXTENSIONS_FIELD]: EXTENSIONS_VERSION,
      [WANTED_KEY_FIELD]: pinned === undefined ? '' : fingerprint(pinned),
      [TICKET_FIELD]: await this.#offeredTicket(),
      [JOIN_FIELD]: joinToken === undefined ? undefined : dict({ ...proveJoinToken(joinToken, id, keys.publicPem) }),
      [KEY_CHAIN_FIELD]: chain.length > 1 ? KEY_CHAIN.write(chain) : undefined,
    });
    return dict({ enc: 'clear', load, version: PROTOCOL_VERSION });
  }

  /** A ticket is for the master's key that gave it, so it is not offered once another is pinned. */
  async #offeredTicket(): Promise<Dict | undefined> {
    const { ticket, masterPem } = this.earlier ?? {};
    if (!ticket || (await readKeyFile(this.#pinPath)) !== masterPem) return undefined;
    const proof = new Cipher(ticket.secret).seal(dict({ nonce: this.nonce, tok: this.identity.token }));
    return dict({ issued: ticket.issued, proof });
  }

  #resumed(sealed: Buffer): Grant {
    const { earlier } = this;
    const fields = earlier?.ticket && new Cipher(earlier.ticket.secret).open(sealed, this.nonce);
    const [broadcastKey, sessionKey] = ['aes', 'session'].map((name) =>
      fields instanceof Dict ? textField(fields, name) : undefined,
    );
    if (!earlier || !(fields instanceof Dict) || !broadcastKey || !sessionKey) {
      throw untrusted("The reply to our sign-in was not sealed for it with this minion's ticket.");
    }
    return { ...earlier, ...termsIn(fields), broadcastKey, sessionKey };
  }

  /** Throws a SignInError unless a master that we trust has accepted us. Only then is its key pinned. */
  async conclude(envelope: Value): Promise<Grant> {
    const resumed = envelope instanceof Dict ? bytesOf(envelope.get(TICKET_FIELD)) : undefined;
    if (resumed) return this.#resumed(resumed);
    const reply = signedReplyIn(envelope);
    const pinned = await readKeyFile(this.#pinPath);
    const offered = reply.fields.get('pub_key');
    if (typeof offered !== 'string') throw this.#refusal(reply, pinned);
    const masterPem = normalisePem(offered);
    const chain = readChain(reply.fields.get(KEY_CHAIN_FIELD));
    const follows: Follows = (isTrusted) =>
      isTrusted(masterPem) || keysFrom('master', chain, isTrusted).includes(masterPem);
    this.#checkFingerprint(masterPem, follows);
    if (pinned === undefined) this.#checkJoinToken(follows);
    if (this.opts.get('verify_master_pubkey_sign')) await this.#checkKeySignature(offered, reply.fields);
    else if (pinned !== undefined && !follows((pem) => pem === pinned)) throw this.#differentKey(pinned);
    const masterKey = parsePublicKey(masterPem);
    if (!masterKey || !this.#isSignedBy(masterKey, reply)) {
      throw untrusted('The reply to our sign-in was not signed for it by the key that it names.');
    }
    const grant = this.#grantIn(reply.fields, masterKey, masterPem);
    if (pinned !== masterPem) await this.#pin(masterPem, pinned);
    return grant;
  }

  /** The old pin still leads to a new key, so a full or read-only disk need not cut the minion off. */
  async #pin(masterPem: string, pinned: string | undefined): Promise<void> {
    await writeAtomic(this.#pinPath, `${masterPem}\n`, { mode: 0o644, durable: true }).catch((error) => {
      if (pinned === undefined) throw error;
      this.log?.warn(`The master's new key is used, but cannot be saved in ${this.#pinPath}: ${messageOf(error)}`);
    });
  }

  #isSignedBy(key: KeyObject | undefined, { bytes, signature, fields }: SignedReply): boolean {
    return !!key && verify(key, bytes, signature, this.identity.sigAlgorithm) && fields.get('nonce') === this.nonce;
  }

  #refusal(reply: SignedReply, pinned: string | undefined): SignInError {
    const { id, keys } = this.identity;
    const successors = keysFrom('master', readChain(reply.fields.get(KEY_CHAIN_FIELD)), (pem) => pem === pinned);
    const verified = pinned !== undefined && this.#isSignedBy(parsePublicKey(successors.at(-1) ?? pinned), reply);
    // Masters that share a signing key each have a key of their own, and a refusal does not carry it.
    if (pinned !== undefined && !verified && !this.opts.get('verify_master_pubkey_sign'))
      return this.#differentKey(pinned);
    const answer = reply.fields.get('ret');
    if (answer === 'full') return new SignInError('full', "The master is busy, or has reached 'max_minions'.");
    if (answer === true) {
      const finger = fingerprint(keys.publicPem, this.opts.get('hash_type'));
      const advice = `Check that salt-key -f ${id} shows ${finger} there, then run salt-key -a ${id}`;
      return new SignInError(
        'pending',
        `The master has not accepted this minion's key yet. ${this.#joinFault(reply)}${advice}`,
      );
    }
    const advice = `If that is a mistake, run salt-key -d ${id} there and start this minion again.`;
    const message = `The master has rejected this minion's key, or holds another key for '${id}'. ${advice}`;
    const note = this.#joinToken === undefined ? '' : ' A join token does not replace an accepted or rejected key.';
    return new SignInError(verified ? 'rejected' : 'untrusted', message + note);
  }

  /** The reply may be anyone's, so it only chooses among our own sentences. */
  #joinFault({ fields }: SignedReply): string {
    if (this.#joinToken === undefined) return '';
    const word = fields.get(JOIN_FAULT_FIELD);
    const fault = Object.entries(JOIN_FAULTS).find(([name]) => name === word)?.[1];
    if (fault) return `The join token ${`${joinTokenId(this.#joinToken)} ${fault}`.trim()}. `;
    return fields.has(KEY_CHAIN_FIELD) ? '' : "It takes no join tokens: it is Salt's, or an earlier Saltpan. ";
  }

  #checkJoinToken(follows: Follows): void {
    const token = this.#joinToken;
    if (token === undefined || follows((pem) => namesMaster(token, pem))) return;
    throw untrusted(
      "The master's key is not the one that 'join_token' names. The token is mistyped, or this is another master.",
    );
  }

  #differentKey(pinned: string): SignInError {
    if (!parsePublicKey(pinned)) {
      const remedy = "Copy the master's master.pub there, or remove the file to trust the master that answers next.";
      return untrusted(`The master's key in ${this.#pinPath} is unusable: ${keyFault(pinned)}. ${remedy}`);
    }
    const advice = `If it really has a new key, remove ${this.#pinPath}. If not, something is posing as the master.`;
    return untrusted(`The master's key is not the one that this minion pinned. ${advice}`);
  }

  #checkFingerprint(masterPem: string, follows: Follows): void {
    const wanted = this.opts.get('master_finger') || undefined;
    const fingerOf = (pem: string): string => fingerprint(pem, this.opts.get('hash_type'));
    if (wanted === undefined || follows((pem) => fingerOf(pem) === wanted.trim().toLowerCase())) return;
    throw untrusted(`The master's key has the fingerprint ${fingerOf(masterPem)}, but 'master_finger' is ${wanted}.`);
  }

  async #checkKeySignature(offeredPem: string, fields: Dict): Promise<void> {
    const path = join(this.opts.get('pki_dir'), `${this.opts.get('master_sign_key_name')}.pub`);
    const pem = await readKeyFile(path);
    const signingKey = parsePublicKey(pem ?? '');
    if (!signingKey) {
      const fault = pem === undefined ? '' : ` The file is unusable: ${keyFault(pem)}. Copy it from the master again.`;
      throw untrusted(`'verify_master_pubkey_sign' needs the master's public signing key in ${path}.${fault}`);
    }
    const signature = fields.get('pub_sig');
    if (typeof signature !== 'string') {
      throw untrusted("'verify_master_pubkey_sign' is on, but the master does not have 'master_sign_pubkey' on.");
    }
    if (!verify(signingKey, Buffer.from(offeredPem), Buffer.from(signature, 'base64'), this.identity.sigAlgorithm)) {
      throw untrusted(`The master's key is not signed by ${path}.`);
    }
  }

  #grantIn(fields: Dict, masterKey: KeyObject, masterPem: string): Grant {
    if (!fields.has('session')) throw untrusted(`The master gives out no session keys, ${TOO_OLD}`);
    const [broadcastKey, sessionKey] = ['aes', 'session'].map((name) => {
      const block = bytesOf(fields.get(name));
      return block && decrypt(this.identity.keys.privateKey, block, this.identity.encAlgorithm)?.toString();
    });
    if (!broadcastKey || !sessionKey) throw untrusted("The master's reply was not encrypted to this minion's key.");
    const signature = bytesOf(fields.get('sig'));
    if (!signature || !verifyX931(masterKey, keyDigest(broadcastKey), signature)) {
      throw untrusted('The master did not sign the key that it gave out.');
    }
    const sealedTicket = bytesOf(fields.get(TICKET_FIELD));
    const ticket = sealedTicket && TICKET.read(new Cipher(sessionKey).open(sealedTicket), 'The ticket');
    const rotates = fields.has(KEY_CHAIN_FIELD);
    return { masterPem, broadcastKey, sessionKey, ...termsIn(fields), rotates, ticket };
  }
}

function termsIn(fields: Dict): Pick<Grant, 'publishPort' | 'messageLimit' | 'extended' | 'takesParts'> {
  const limit = fields.get(MESSAGE_LIMIT_FIELD);
  return {
    publishPort: Number(fields.get('publish_port')),
    messageLimit: typeof limit === 'number' ? limit : undefined,
    extended: announcesExtensions(fields),
    takesParts: fields.get(RETURN_PARTS_FIELD) === true,
  };
}

function untrusted(message: string): SignInError {
  return new SignInError('untrusted', message);
}

function signedReplyIn(envelope: Value): SignedReply {
  if (envelope === 'try later') throw new SignInError('full', 'The master is busy.');
  if (!(envelope instanceof Dict)) throw untrusted('The master did not understand the sign-in. See its log.');
  const load = envelope.get('load');
  const complaint = load instanceof Dict ? load.get('ret') : undefined;
  if (complaint === 'bad enc algo') throw untrusted("The master does not accept this 'encryption_algorithm'.");
  if (complaint === 'bad sig algo') throw untrusted("The master does not accept this 'signing_algorithm'.");
  const [bytes, signature] = [bytesOf(load), bytesOf(envelope.get('sig'))];
  if (!bytes || !signature) throw untrusted(`The master did not sign its reply to our sign-in, ${TOO_OLD}`);
  const fields = unpack(bytes, ENVELOPE_LIMITS);
  if (!(fields instanceof Dict)) throw untrusted("The master's reply to our sign-in is malformed.");
  return { bytes, signature, fields };
}
