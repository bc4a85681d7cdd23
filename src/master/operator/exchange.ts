import { once } from 'node:events';
import type { Socket } from 'node:net';
import { ArgumentError, isExplained, RefusedError, SaltError } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import type { JobEvent, JobRequest } from '../../plugin/fleet.js';
import { pack } from '../../protocol/codec.js';
import { MessageStream } from '../../protocol/messages.js';
import {
  numberField,
  OPERATOR_PROTOCOL_VERSION,
  readJobRequest,
  textField,
  writeFailure,
  writeJobEvent,
} from '../../protocol/operator/messages.js';
import { Dict, dict } from '../../value/value.js';
import type { Caller } from '../jobs/caller.js';
import { callerOf, type EauthDesk } from './commands/eauth.js';
import type { Answer } from './commands/jobs.js';
import type { Credentials } from './credentials.js';
import type { OpenSession } from './eauth/sessions.js';

const GREETING_BYTES = 4096;
/** For sending the request, and again for closing the connection after the last reply has been read. */
const PATIENCE_MS = 30_000;
const MAX_STRANGERS = 256;
const MAX_COMMANDS_PER_USER = 1024;

/** What a proved caller can ask for. */
export interface OperatorDesk {
  run(caller: Caller, request: JobRequest, signal: AbortSignal): AsyncIterable<JobEvent>;
  ask(caller: Caller, command: string, body: Dict, signal: AbortSignal): Answer;
}

export interface ExchangeParts {
  readonly log: Logger;
  readonly credentials: Credentials;
  readonly eauth: EauthDesk;
  readonly desk: Promise<OperatorDesk>;
  readonly seats: Seats;
  readonly maxBytes: number;
}

/** Bounds the connections of each user, and of those who have proved nothing, so that none can crowd out another. */
export class Seats {
  readonly #strangers = new Set<Socket>();
  readonly #commands = new Map<string, number>();

  arrive(socket: Socket): void {
    this.#strangers.add(socket);
    socket.once('close', () => this.#strangers.delete(socket));
    const [oldest] = this.#strangers;
    if (!oldest || this.#strangers.size <= MAX_STRANGERS) return;
    this.#strangers.delete(oldest);
    oldest.destroy();
  }

  take(socket: Socket, { user: name, via }: Caller): void {
    // A name that external_auth vouches for must not use up the seats of a local account.
    const user = `${via} ${name}`;
    const running = (): number => this.#commands.get(user) ?? 0;
    if (running() >= MAX_COMMANDS_PER_USER) {
      throw new RefusedError(`The user '${name}' already has ${MAX_COMMANDS_PER_USER} commands in progress.`);
    }
    this.#strangers.delete(socket);
    this.#commands.set(user, running() + 1);
    socket.once('close', () => (running() > 1 ? this.#commands.set(user, running() - 1) : this.#commands.delete(user)));
  }
}

/** One connection to the operator socket. Replies are made only as fast as they are read. */
export class Exchange {
  readonly #cancelled = new AbortController();
  #caller: Caller | undefined;
  #session: OpenSession | undefined;
  #allowedBytes: number = GREETING_BYTES;

  constructor(
    private readonly socket: Socket,
    private readonly parts: ExchangeParts,
  ) {}

  /** Never throws. */
  async run(): Promise<void> {
    const { socket, parts } = this;
    const { signal } = this.#cancelled;
    // An error closes the socket, which is all that matters here.
    socket.on('error', () => {});
    for (const event of ['end', 'close']) socket.once(event, () => this.#cancelled.abort());
    parts.seats.arrive(socket);
    let last = dict({ end: true });
    try {
      await this.#serve(...(await this.#read()), signal);
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof RefusedError)
        parts.log.warn(`Refused ${this.#caller?.user ?? 'a local user'}: ${error.message}`);
      else if (!isExplained(error)) parts.log.error("An operator's command failed.", error);
      last = writeFailure(error);
    }
    socket.end(pack(last), () => socket.setTimeout(PATIENCE_MS, () => socket.destroy()));
  }

  /** The greeting is checked as soon as it is whole, so only a proved caller can make the master hold much. */
  #read(): Promise<[greeting: Dict, request: Dict]> {
    const { socket } = this;
    const decoder = new MessageStream({ maxBytes: this.parts.maxBytes });
    const messages: Dict[] = [];
    const patience = setTimeout(() => socket.destroy(), PATIENCE_MS);
    let greeted: Promise<void> | undefined;
    let onData: (chunk: Buffer) => void;
    return new Promise<[Dict, Dict]>((resolve, reject) => {
      onData = (chunk): void => {
        try {
          for (const value of decoder.pushValues(chunk)) {
            if (!(value instanceof Dict)) throw new ArgumentError('The message is not a mapping.');
            if (messages.push(value) === 1) greeted = this.#greet(value).catch(reject);
          }
          if (socket.bytesRead > this.#allowedBytes) throw new RefusedError('The greeting is too long.');
          const [greeting, request] = messages;
          if (greeting && request) void greeted?.then(() => resolve([greeting, request]));
        } catch (error) {
          reject(error);
        }
      };
      socket.on('data', onData).once('close', reject);
    }).finally(() => {
      clearTimeout(patience);
      // The socket keeps flowing, so that its closing is seen.
      socket.off('data', onData).resume();
    });
  }

  async #greet(greeting: Dict): Promise<void> {
    if (greeting.get('version') !== OPERATOR_PROTOCOL_VERSION) {
      throw new SaltError('This command and the running master are from different releases. Restart the master.');
    }
    const { socket, parts } = this;
    if (greeting.has('guest')) this.#allowedBytes = parts.eauth.guestBytes;
    if (greeting.has('enrol') || greeting.has('guest')) return;
    const token = textField(greeting, 'token');
    // Nothing more is read until the caller is known.
    socket.pause();
    this.#allowedBytes = Number.POSITIVE_INFINITY;
    if (token !== undefined) this.#session = await parts.eauth.sessions.resume(token);
    const caller = this.#session ? callerOf(this.#session) : parts.credentials.identify(greeting);
    this.#cancelled.signal.throwIfAborted();
    parts.seats.take(socket, caller);
    this.#caller = caller;
    socket.resume();
  }

  async #serve(greeting: Dict, request: Dict, signal: AbortSignal): Promise<void> {
    const [caller, session, { credentials, eauth }] = [this.#caller, this.#session, this.parts];
    if (greeting.has('enrol')) return credentials.enrol(numberField(greeting, 'enrol') ?? -1, signal);
    const desk = await this.parts.desk;
    const [job, given, command = ''] = [request.get('run'), request.get('body'), textField(request, 'ask')];
    const body = given instanceof Dict ? given : new Dict();
    if (!caller) return this.#send(dict({ value: await eauth.askAsGuest(command, body) }));
    if (job instanceof Dict) {
      for await (const event of desk.run(caller, readJobRequest(job), signal)) await this.#send(writeJobEvent(event));
      return;
    }
    const answer = (session && eauth.ask(session, command, body, signal)) ?? desk.ask(caller, command, body, signal);
    if (answer instanceof Promise) await this.#send(dict({ value: await answer }));
    else for await (const item of answer) await this.#send(dict({ item }));
  }

  async #send(reply: Dict): Promise<void> {
    const { socket } = this;
    const { signal } = this.#cancelled;
    signal.throwIfAborted();
    // The replies of one turn go in one write.
    if (socket.writableCorked === 0) {
      socket.cork();
      process.nextTick(() => socket.uncork());
    }
    if (!socket.write(pack(reply))) await once(socket, 'drain', { signal });
  }
}
