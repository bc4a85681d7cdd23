import type { Socket } from 'node:net';
import type { Opts } from '../../config/opts.js';
import { packagePath } from '../../core/bundle.js';
import { messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import { runProgram } from '../../core/process.js';
import type { BusEvent, EventBus } from './bus.js';
import { encodeEvent, lengthOf } from './framing.js';

const PROBE_MS = 10_000;
/** A machine with Salt's packages may have no other Python. */
const SALT_PYTHON = '/opt/saltstack/salt/bin/python3';
const MOST_READERS_OF_A_USER = 64;

export type EventView = (event: BusEvent) => boolean;

export interface ReaderSettings {
  readonly maxEventBytes: number;
  /** A reader is disconnected when more than this is queued for it. */
  readonly readerBytes: number;
  readonly log: Logger;
  readonly onSlowReader: () => void;
  /** The interpreter that finds out who a reader is. Without one, nobody asks. */
  readonly python?: string;
  /** Whether each event follows its length. By default that depends on the reader's Salt. */
  readonly lengthPrefix?: boolean;
  /** For a socket that is open to other users: what this one may read, or undefined for everything. */
  readonly viewOf?: (uid: number) => EventView | undefined;
}

interface Reader {
  /** Events wait here until it is known who reads. */
  held: [event: BusEvent, message: Buffer][] | undefined;
  heldBytes: number;
  lengthPrefix: boolean;
  uid?: number;
  maySee?: EventView;
}

export function framingSettings(opts: Opts): Pick<ReaderSettings, 'python' | 'lengthPrefix'> {
  return { python: opts.get('python_executable'), lengthPrefix: opts.get('event_length_prefix') };
}

/** The programs that listen on an event socket. It subscribes only while there are some, so events cost nothing otherwise. */
export class Readers {
  readonly #readers = new Map<Socket, Reader>();
  #unsubscribe: (() => void) | undefined;
  #lastProbe: Promise<void> = Promise.resolve();

  constructor(
    private readonly bus: EventBus,
    private readonly settings: ReaderSettings,
  ) {}

  add(socket: Socket): void {
    const { python, lengthPrefix, viewOf } = this.settings;
    const mustAsk = viewOf !== undefined || (python !== undefined && lengthPrefix === undefined);
    const reader: Reader = { held: mustAsk ? [] : undefined, heldBytes: 0, lengthPrefix: lengthPrefix ?? false };
    this.#unsubscribe ??= this.bus.subscribe((event) => this.#send(event));
    this.#readers.set(socket, reader);
    socket.resume().once('close', () => {
      this.#readers.delete(socket);
      if (this.#readers.size > 0) return;
      this.#unsubscribe?.();
      this.#unsubscribe = undefined;
    });
    // One process at a time, however many connect.
    if (mustAsk) this.#lastProbe = this.#lastProbe.then(() => this.#identify(socket, reader));
  }

  async #identify(socket: Socket, reader: Reader): Promise<void> {
    const { lengthPrefix, viewOf, log } = this.settings;
    const peer = await this.#probe(socket);
    if (socket.destroyed) return;
    if (viewOf) {
      reader.uid = peer?.uid;
      reader.maySee = peer && viewOf(peer.uid);
      const sameUser = [...this.#readers.values()].filter(({ uid }) => uid === reader.uid).length;
      if (!peer || (reader.maySee && sameUser > MOST_READERS_OF_A_USER)) {
        const cause = peer
          ? `user ${peer.uid} already has ${MOST_READERS_OF_A_USER}`
          : "'python_executable' could not tell whose it is";
        log.warn(`A reader of events was disconnected: ${cause}.`);
        return void socket.destroy();
      }
    }
    const held = reader.held ?? [];
    Object.assign(reader, { held: undefined, heldBytes: 0, lengthPrefix: lengthPrefix ?? peer?.readsLength ?? false });
    for (const [event, message] of held) if (reader.maySee?.(event) ?? true) write(socket, reader, message);
    // Handing a socket to a program pauses it, and its end would go unseen.
    socket.resume();
  }

  async #probe(socket: Socket): Promise<{ readonly uid: number; readonly readsLength: boolean } | undefined> {
    const { python = SALT_PYTHON, log } = this.settings;
    for (const interpreter of new Set([python, SALT_PYTHON])) {
      if (socket.destroyed) break;
      const argv = [interpreter, '-I', '-S', '-B', packagePath('python/event_reader.py')];
      const said = await runProgram(argv, { socket, timeoutMs: PROBE_MS, mergeStderr: true }).then(
        ({ stdout }) => stdout.toString(),
        messageOf,
      );
      const [, uid, framing] = /^(\d+) (length|plain)$/m.exec(said) ?? [];
      if (uid !== undefined) return { uid: Number(uid), readsLength: framing === 'length' };
      log.debug(`${interpreter} could not tell who reads events: ${said}`);
    }
    return undefined;
  }

  #send(event: BusEvent): void {
    let message: Buffer | undefined;
    for (const [socket, reader] of this.#readers) {
      if (!socket.writable || reader.maySee?.(event) === false) continue;
      message ??= encodeEvent(event, this.settings.maxEventBytes);
      if (socket.writableLength + reader.heldBytes > this.settings.readerBytes) {
        socket.destroy();
        this.settings.onSlowReader();
      } else if (reader.held) {
        reader.held.push([event, message]);
        reader.heldBytes += message.length;
      } else write(socket, reader, message);
    }
  }
}

function write(socket: Socket, { lengthPrefix }: Reader, message: Buffer): void {
  socket.write(lengthPrefix ? Buffer.concat([lengthOf(message), message]) : message);
}
