import { readFileSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import type { Opts } from '../config/opts.js';
import { DeniedError, errorCode, messageOf, OutageError, SaltError } from '../core/errors.js';
import { onAbort } from '../core/lifecycle.js';
import { socketAddress } from '../core/socket-address.js';
import type {
  CallResult,
  Fleet,
  FleetEvent,
  JobEvent,
  JobRequest,
  MasterCall,
  OperatorCommand,
  OperatorStream,
} from '../plugin/fleet.js';
import { pack } from '../protocol/codec.js';
import { MessageStream } from '../protocol/messages.js';
import { CALL_ON_MASTER, FIRE_EVENT, FOLLOW_EVENTS } from '../protocol/operator/commands.js';
import { type OperatorFiles, operatorFiles } from '../protocol/operator/location.js';
import {
  GREETING,
  type Greeting,
  OPERATOR_PROTOCOL_VERSION,
  type OperatorRequest,
  REQUEST,
  readFailure,
  readJobEvent,
} from '../protocol/operator/messages.js';
import { Dict, type Value } from '../value/value.js';

/** A first reply needs no minion, so a longer silence means that the master is stuck. */
const FIRST_REPLY_MS = 60_000;
/** After an interruption a request gets this long, which lets a working master record a result or end a login. */
const INTERRUPTED_MS = 1000;
const REPLY = "The master's reply";

export interface ConnectOptions {
  /** The user that jobs are recorded under. Only the administrator may set it. */
  readonly onBehalfOf?: string;
  /** The reactions that led to this connection. It counts only with `onBehalfOf`. */
  readonly cause?: string;
  /** The client acts as the holder of this token, and not as this process's account. */
  readonly token?: string;
  /** The client acts as nobody, which is enough to log in. */
  readonly guest?: boolean;
  /** This signal interrupts every request, including those that take no signal of their own. */
  readonly signal?: AbortSignal | undefined;
}

/**
 * Returns a client of the master on this machine. Each request makes its own connection, and fails if the master is
 * down.
 */
export async function connectToMaster(opts: Opts, options: ConnectOptions = {}): Promise<Fleet & { close(): void }> {
  return new MasterClient(operatorFiles(opts), options);
}

class MasterClient implements Fleet {
  readonly #sockets = new Set<Socket>();
  /** This is noted now, as a command may then become the master's user, and is still root's or a `sudo` user's. */
  readonly #root = (process.geteuid?.() ?? 0) === 0;

  constructor(
    private readonly files: OperatorFiles,
    private readonly options: ConnectOptions,
  ) {}

  async *run(request: JobRequest, signal: AbortSignal): AsyncGenerator<JobEvent> {
    for await (const reply of this.#exchange(await this.#greeting(), { run: request }, signal)) {
      const event = readJobEvent(reply);
      if (event) yield event;
    }
  }

  async ask<Request, Reply>(command: OperatorCommand<Request, Reply>, request: Request): Promise<Reply> {
    return command.reply.read(await this.#answer(await this.#greeting(), requestFor(command, request)), REPLY);
  }

  async call(call: MasterCall, signal: AbortSignal): Promise<CallResult> {
    for await (const item of this.#items(CALL_ON_MASTER, { call }, signal)) if (typeof item !== 'string') return item;
    throw new SaltError('The master gave no result.');
  }

  async start(call: MasterCall): Promise<string> {
    const [jid] = await this.ask(CALL_ON_MASTER, { call, detach: true });
    if (typeof jid === 'string') return jid;
    throw new SaltError('The master gave no job ID.');
  }

  async follow(tag: string, signal: AbortSignal): Promise<AsyncIterable<FleetEvent>> {
    const items = this.#items(FOLLOW_EVENTS, { tag }, signal);
    await items.next();
    return eventsIn(items);
  }

  fire(tag: string, data: Dict): Promise<void> {
    return this.ask(FIRE_EVENT, { tag, data });
  }

  close(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  async *#items<Request, Item>(
    command: OperatorStream<Request, Item>,
    request: NoInfer<Request>,
    signal: AbortSignal,
  ): AsyncGenerator<Item> {
    for await (const reply of this.#exchange(await this.#greeting(), requestFor(command, request), signal)) {
      yield command.item.read(reply.get('item'), REPLY);
    }
  }

  /** Returns the one value of the reply, or the list of its items. */
  async #answer(greeting: Greeting, request: OperatorRequest): Promise<Value> {
    const items: Value[] = [];
    let whole: Value | undefined;
    for await (const reply of this.#exchange(greeting, request)) {
      if (reply.has('item')) items.push(reply.get('item') ?? null);
      else if (reply.has('value')) whole = reply.get('value');
    }
    return whole === undefined ? items : whole;
  }

  async #greeting(): Promise<Greeting> {
    const { token, guest } = this.options;
    if (token !== undefined || guest) return { token, guest };
    const uid = process.geteuid?.() ?? 0;
    const own = this.files.secretOf(uid);
    let secret = readSecret(this.files.adminSecret) ?? readSecret(own);
    if (secret === undefined) {
      await this.#answer({ enrol: uid }, {});
      secret = readSecret(own);
    }
    const sudoer = { [this.#root ? 'sudo' : 'sudoer']: process.env.SUDO_USER || undefined };
    return { secret, root: this.#root, ...sudoer, behalf: this.options.onBehalfOf, cause: this.options.cause };
  }

  async *#exchange(greeting: Greeting, request: OperatorRequest, signal?: AbortSignal): AsyncGenerator<Dict> {
    signal?.throwIfAborted();
    const socket = await this.#connect();
    const release = onAbort(signal, () => socket.destroy());
    const stuck = setTimeout(() => socket.destroy(new SaltError('it does not answer')), FIRST_REPLY_MS);
    let lastChance: NodeJS.Timeout | undefined;
    const releaseOwner = onAbort(this.options.signal, () => {
      lastChance = setTimeout(() => socket.destroy(new SaltError('it does not answer')), INTERRUPTED_MS);
    });
    this.#sockets.add(socket);
    try {
      const messages = [GREETING.write(greeting).set('version', OPERATOR_PROTOCOL_VERSION), REQUEST.write(request)];
      socket.write(Buffer.concat(messages.map((message) => pack(message))));
      for await (const reply of repliesFrom(socket, signal)) {
        clearTimeout(stuck);
        const failure = readFailure(reply);
        if (failure) throw failure;
        if (reply.has('end')) return;
        yield reply;
      }
    } finally {
      clearTimeout(stuck);
      clearTimeout(lastChance);
      release();
      releaseOwner();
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

function requestFor<Request, Reply>(command: OperatorCommand<Request, Reply>, request: Request): OperatorRequest {
  return { ask: command.name, body: command.request.write(request) };
}

async function* eventsIn(items: AsyncIterable<readonly [string, Dict] | undefined>): AsyncGenerator<FleetEvent> {
  for await (const item of items) if (item) yield { tag: item[0], data: item[1] };
}

/** This never just ends: the caller stops at the last reply, so an end before that is a lost master. */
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
    const secret = readFileSync(path, 'utf8');
    return /^[0-9a-f]{64}$/.test(secret) ? secret : undefined;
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
