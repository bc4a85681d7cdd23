import { readFileSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import type { Opts } from '../config/opts.js';
import { DeniedError, errorCode, messageOf, OutageError, SaltError } from '../core/errors.js';
import { onAbort } from '../core/lifecycle.js';
import { socketAddress } from '../core/socket-address.js';
import type { CallResult, Fleet, FleetEvent, JobEvent, JobRequest, MasterCall } from '../plugin/fleet.js';
import { pack } from '../protocol/codec.js';
import { MessageStream } from '../protocol/messages.js';
import { type OperatorFiles, operatorFiles } from '../protocol/operator/location.js';
import {
  OPERATOR_PROTOCOL_VERSION,
  readCallResult,
  readFailure,
  readJobEvent,
  writeJobRequest,
  writeMasterCall,
} from '../protocol/operator/messages.js';
import { str } from '../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../value/value.js';

/** A first reply needs no minion, so a longer silence means that the master is stuck. */
const FIRST_REPLY_MS = 60_000;

export interface ConnectOptions {
  /** For the administrator only: the user that jobs are recorded under. */
  readonly onBehalfOf?: string;
  /** With that, the reactions that led to this connection. */
  readonly cause?: string;
  /** Act as the holder of this token, and not as this process's account. */
  readonly token?: string;
  /** Act as nobody, which is enough to log in. */
  readonly guest?: boolean;
}

/** The master on this machine. Each request makes its own connection, and fails by itself if the master is down. */
export async function connectToMaster(opts: Opts, options: ConnectOptions = {}): Promise<Fleet & { close(): void }> {
  return new MasterClient(operatorFiles(opts), options);
}

class MasterClient implements Fleet {
  readonly #sockets = new Set<Socket>();
  /** Noted now, as a command may then become the master's user, and is still root's or a `sudo` user's. */
  readonly #root = (process.geteuid?.() ?? 0) === 0;

  constructor(
    private readonly files: OperatorFiles,
    private readonly options: ConnectOptions,
  ) {}

  async *run(request: JobRequest, signal: AbortSignal): AsyncGenerator<JobEvent> {
    for await (const reply of this.#exchange(await this.#greeting(), dict({ run: writeJobRequest(request) }), signal)) {
      const event = readJobEvent(reply);
      if (event) yield event;
    }
  }

  async ask(command: string, body: Dict): Promise<Value> {
    return this.#answer(await this.#greeting(), dict({ ask: command, body }));
  }

  async call(call: MasterCall, signal: AbortSignal): Promise<CallResult> {
    for await (const item of this.#items('runs.call', writeMasterCall(call), signal)) {
      if (item instanceof Dict) return readCallResult(item);
    }
    throw new SaltError('The master gave no result.');
  }

  async start(call: MasterCall): Promise<string> {
    return str(sequenceOf(await this.ask('runs.call', writeMasterCall(call).set('detach', true)))?.[0] ?? null);
  }

  async follow(tag: string, signal: AbortSignal): Promise<AsyncIterable<FleetEvent>> {
    const items = this.#items('events.follow', dict({ tag }), signal);
    await items.next();
    return eventsIn(items);
  }

  async fire(tag: string, data: Dict): Promise<void> {
    await this.ask('events.fire', dict({ tag, data }));
  }

  close(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  async *#items(command: string, body: Dict, signal: AbortSignal): AsyncGenerator<Value> {
    for await (const reply of this.#exchange(await this.#greeting(), dict({ ask: command, body }), signal)) {
      yield reply.get('item') ?? null;
    }
  }

  /** A long list arrives an item at a time. */
  async #answer(greeting: Dict, request: Dict): Promise<Value> {
    const items: Value[] = [];
    let whole: Value | undefined;
    for await (const reply of this.#exchange(greeting, request)) {
      if (reply.has('item')) items.push(reply.get('item') ?? null);
      else if (reply.has('value')) whole = reply.get('value');
    }
    return whole === undefined ? items : whole;
  }

  async #greeting(): Promise<Dict> {
    const { token, guest } = this.options;
    if (token !== undefined || guest) return dict({ token, guest });
    const uid = process.geteuid?.() ?? 0;
    const own = this.files.secretOf(uid);
    let secret = readSecret(this.files.adminSecret) ?? readSecret(own);
    if (secret === undefined) {
      await this.#answer(dict({ enrol: uid }), dict());
      secret = readSecret(own);
    }
    const sudo = this.#root ? process.env.SUDO_USER || undefined : undefined;
    return dict({ secret, root: this.#root, sudo, behalf: this.options.onBehalfOf, cause: this.options.cause });
  }

  async *#exchange(greeting: Dict, request: Dict, signal?: AbortSignal): AsyncGenerator<Dict> {
    signal?.throwIfAborted();
    const socket = await this.#connect();
    const release = onAbort(signal, () => socket.destroy());
    const stuck = setTimeout(() => socket.destroy(new SaltError('it does not answer')), FIRST_REPLY_MS);
    this.#sockets.add(socket);
    try {
      socket.write(Buffer.concat([pack(greeting.set('version', OPERATOR_PROTOCOL_VERSION)), pack(request)]));
      for await (const reply of repliesFrom(socket, signal)) {
        clearTimeout(stuck);
        const failure = readFailure(reply);
        if (failure) throw failure;
        if (reply.has('end')) return;
        yield reply;
      }
    } finally {
      clearTimeout(stuck);
      release();
      this.#sockets.delete(socket);
      socket.destroy();
    }
  }

  async #connect(): Promise<Socket> {
    try {
      const address = socketAddress(this.files.socket);
      return await new Promise<Socket>((resolve, reject) => {
        const socket = connect(address.path, () => resolve(socket)).on('error', reject);
      }).finally(address.release);
    } catch (error) {
      throw unreachable(this.files.socket, error);
    }
  }
}

async function* eventsIn(items: AsyncIterable<Value>): AsyncGenerator<FleetEvent> {
  for await (const item of items) {
    const [tag, data] = sequenceOf(item) ?? [];
    if (typeof tag === 'string' && data instanceof Dict) yield { tag, data };
  }
}

/** Never just ends: the caller stops at the last reply, so an end before that is a lost master. */
async function* repliesFrom(socket: Socket, signal: AbortSignal | undefined): AsyncGenerator<Dict> {
  const decoder = new MessageStream();
  let reason = 'it stopped or was restarted';
  try {
    for await (const chunk of socket) {
      for (const value of decoder.pushValues(chunk)) if (value instanceof Dict) yield value;
    }
  } catch (error) {
    if (error instanceof SaltError) reason = error.message;
  }
  signal?.throwIfAborted();
  throw new OutageError(`Lost the connection to the master: ${reason}.`);
}

function readSecret(path: string): string | undefined {
  try {
    // The master's user owns the folder, and must not get root to send it another file by a link.
    const text = readFileSync(path, 'utf8');
    return /^[0-9a-f]{64}$/.test(text) ? text : undefined;
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'EACCES') return undefined;
    throw error;
  }
}

function unreachable(socket: string, error: unknown): SaltError {
  const code = errorCode(error);
  if (code === 'EACCES') {
    return new DeniedError(
      `This user may not use the master (${socket} is closed to it). ` +
        "Run the command as root or as the master's user, or list the user in publisher_acl or external_auth.",
    );
  }
  if (code === 'ENOENT' || code === 'ECONNREFUSED') {
    return new OutageError(
      `The master is not running: nothing listens on ${socket}. Start salt-master, or check -c. ` +
        "Salt's own master needs Salt's own commands.",
    );
  }
  return new OutageError(`Cannot reach the master at ${socket}: ${messageOf(error)}`, { cause: error });
}
