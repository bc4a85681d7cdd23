import { createHash } from 'node:crypto';
import { RefusedError, SaltError } from '../../core/errors.js';
import { pack } from '../../protocol/codec.js';
import {
  type Acknowledgement,
  OWN_JOB_FIELD,
  RETURN_PART_COMMAND,
  readAcknowledgement,
} from '../../protocol/extensions.js';
import { SilenceError } from '../../protocol/transport.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { type Channel, NotTakenError } from './channel.js';

const KIB = 1024;
const MIB = KIB * KIB;
/** A result of up to this size is one ordinary request. It is also the size of a larger one's first part. */
const ORDINARY_BYTES = 256 * KIB;
const [SMALLEST_PART, LARGEST_PART] = [4 * KIB, MIB];
/** Parts are sized to take about this long, which is all that a cut link wastes. */
const PART_MS = 1000;
/** Salt 3008.6 refuses a longer string, and a sealed request is one string. */
const SALT_LONGEST_STRING = 50 * MIB;
/** A master that turns a result down this many times, while it answers other requests, will never take it. */
const MOST_REFUSALS = 5;

/** Sends one result, and remembers between tries how the earlier ones went. */
export class ReturnSender {
  /** The master last said that it holds this many bytes of the result. */
  held = 0;
  #partBytes = ORDINARY_BYTES;
  #timeoutFactor = 1;
  #refusals = 0;

  /** `jid` is the minion's own name for the job, and `size` is about that of the packed fields. */
  constructor(
    private readonly jid: string,
    private readonly size: number,
  ) {}

  /** Says whether another try would go on from where the last one stopped, or get the acknowledgement that it missed. */
  resumesWith(channel: Channel): boolean {
    return this.size > ORDINARY_BYTES && channel.grant?.takesParts === true;
  }

  /** Makes one try. A RefusedError says that this master will never take the result. */
  async send(channel: Channel, result: Dict, signal?: AbortSignal): Promise<Acknowledgement> {
    const fields = new Dict(result);
    if (!channel.extended) fields.delete(OWN_JOB_FIELD);
    const reply = await this.#exchange(channel, fields, signal);
    if (channel.extended) return readAcknowledgement(reply);
    // Salt's master has no acknowledgement, but answers with empty text when its handler fails.
    if (reply === '') throw new SaltError('it failed to handle the result. See its log');
    return { outcome: 'stored' };
  }

  async #exchange(channel: Channel, fields: Dict, signal?: AbortSignal): Promise<Value> {
    if (this.size <= ORDINARY_BYTES) return channel.attempt('_return', fields, signal);
    const reply = this.resumesWith(channel) ? await this.#sendParts(channel, pack(fields), signal) : undefined;
    return reply === undefined ? this.#sendWhole(channel, fields, signal) : reply;
  }

  /** Returns undefined if the master has no room for parts. */
  async #sendParts(channel: Channel, packed: Buffer, signal?: AbortSignal): Promise<Value | undefined> {
    channel.checkSize(packed.length);
    const whole = { jid: this.jid, sha256: createHash('sha256').update(packed).digest('hex'), size: packed.length };
    for (let offset = 0, setbacks = 0; setbacks < MOST_REFUSALS; ) {
      const [data, start] = [packed.subarray(offset, offset + this.#partBytes), performance.now()];
      // If this part fails, the next try starts with a much smaller one.
      this.#resize(this.#partBytes / 16);
      const reply = await channel.attempt(RETURN_PART_COMMAND, dict({ ...whole, offset, data }), signal);
      if (reply instanceof Dict && reply.has('outcome')) return reply;
      const held = reply instanceof Dict ? reply.get('held') : undefined;
      if (typeof held !== 'number') break;
      this.#resize(data.length * Math.min(4, PART_MS / (performance.now() - start)));
      if (held <= offset) setbacks++;
      [offset, this.held] = [held, held];
    }
    return undefined;
  }

  #resize(bytes: number): void {
    this.#partBytes = Math.min(LARGEST_PART, Math.max(SMALLEST_PART, Math.round(bytes)));
  }

  async #sendWhole(channel: Channel, fields: Dict, signal?: AbortSignal): Promise<Value> {
    try {
      return await channel.attemptAlone('_return', fields, this.#timeoutFactor, signal);
    } catch (error) {
      if (!(error instanceof NotTakenError)) throw error;
      // A proxy that has taken the whole request, and passes it on slowly, shows no progress.
      if (error.cause instanceof SilenceError) this.#timeoutFactor *= 4;
      const pastSaltLimit = !channel.extended && this.size > SALT_LONGEST_STRING;
      if (++this.#refusals < MOST_REFUSALS && !pastSaltLimit) throw error;
      throw new RefusedError(
        `The master does not take its ${this.size} bytes: ${error.message}.` +
          (channel.extended
            ? ''
            : ' Salt 3008.6 refuses a result over 50 MiB, or with a list of over 1,000,000 items.'),
      );
    }
  }
}
