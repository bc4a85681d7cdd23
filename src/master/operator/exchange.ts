import { once } from 'node:events';
import type { Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { AuditLog } from '../../client/audit.js';
import { ArgumentError, isExplained, RefusedError, SaltError } from '../../core/errors.js';
import { type Logger, since } from '../../core/logger.js';
import { pack } from '../../protocol/codec.js';
import { MessageStream } from '../../protocol/messages.js';
import { CLOSE_SESSION, END_RUN } from '../../protocol/operator/commands.js';
import {
  GREETING,
  type Greeting,
  OPERATOR_PROTOCOL_VERSION,
  REQUEST,
  writeFailure,
  writeJobEvent,
} from '../../protocol/operator/messages.js';
import { Dict, dict } from '../../value/value.js';
import { type Caller, refusal } from '../jobs/caller.js';
import type { Publisher } from '../jobs/publisher.js';
import type { Acl } from './acl/authorise.js';
import type { Handler } from './commands/handler.js';
import type { OperatorSecrets } from './credentials.js';
import { callerOf, type LoginSessions, type VerifiedLogin } from './eauth/sessions.js';

const GREETING_BYTES = 4096;
/** A client has this long to send its request, and again to close the connection after the last reply. */
const TIMEOUT_MS = 30_000;
const MAX_UNIDENTIFIED = 256;
const MAX_COMMANDS_PER_USER = 1024;

/** The commands of each kind of caller. */
interface Handlers {
  readonly guest: readonly Handler<unknown>[];
  /** These come before `common` for the holder of a token. */
  readonly token: readonly Handler<VerifiedLogin>[];
  readonly common: readonly Handler[];
}

export interface ExchangeParts {
  readonly log: Logger;
  readonly audit: AuditLog;
  readonly acl: Acl;
  readonly credentials: OperatorSecrets;
  readonly sessions: LoginSessions;
  readonly publisher: Publisher;
  readonly handlers: Handlers;
  readonly limits: ConnectionLimits;
  /** Resolves once the master can publish. Requests wait for it. */
  readonly serving: Promise<void>;
  readonly maxBytes: number;
  readonly guestBytes: number;
}

/** Bounds the connections of each user, and of those who have proved nothing, so that none can crowd out another. */
export class ConnectionLimits {
  readonly #unidentified = new Set<Socket>();
  readonly #commands = new Map<string, number>();

  add(socket: Socket): void {
    this.#unidentified.add(socket);
    socket.once('close', () => this.#unidentified.delete(socket));
    const [oldest] = this.#unidentified;
    if (!oldest || this.#unidentified.size <= MAX_UNIDENTIFIED) return;
    this.#unidentified.delete(oldest);
    oldest.destroy();
  }

  assign(socket: Socket, { user: name, via }: Caller): void {
    // A name that external_auth vouches for must not use up the share of a local account.
    const user = `${via} ${name}`;
    const running = (): number => this.#commands.get(user) ?? 0;
    if (running() >= MAX_COMMANDS_PER_USER) {
      throw new RefusedError(`The user '${name}' already has ${MAX_COMMANDS_PER_USER} commands in progress.`);
    }
    this.#unidentified.delete(socket);
    this.#commands.set(user, running() + 1);
    socket.once('close', () => (running() > 1 ? this.#commands.set(user, running() - 1) : this.#commands.delete(user)));
  }
}

/** One connection to the operator socket. Replies are made only as fast as they are read. */
export class Exchange {
  readonly #cancelled = new AbortController();
  #caller: Caller | undefined;
  #session: VerifiedLogin | undefined;
  #allowedBytes: number = GREETING_BYTES;

  constructor(
    private readonly socket: Socket,
    private readonly parts: ExchangeParts,
  ) {}

  /** Serves the connection to its end. It never throws. */
  async run(): Promise<void> {
    const { socket, parts } = this;
    const { signal } = this.#cancelled;
    // An error closes the socket, which is all that matters here.
    socket.on('error', () => {});
    for (const event of ['end', 'close']) socket.once(event, () => this.#cancelled.abort());
    parts.limits.add(socket);
    let last = dict({ end: true });
    try {
      await this.#serve(...(await this.#read()), signal);
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof RefusedError) {
        parts.log.warn(`Refused ${this.#caller?.user ?? 'a local user'}: ${error.message}`);
        parts.audit.refusal(this.#caller ?? {}, 'operator', error.message);
      } else if (!isExplained(error)) parts.log.error("An operator's command failed.", error);
      last = writeFailure(error);
    }
    socket.end(pack(last), () => socket.setTimeout(TIMEOUT_MS, () => socket.destroy()));
  }

  /** The greeting is checked as soon as it is whole, so only a proved caller can make the master hold much. */
  #read(): Promise<[greeting: Greeting, request: Dict]> {
    const { socket } = this;
    const decoder = new MessageStream({ maxBytes: this.parts.maxBytes });
    const messages: Dict[] = [];
    const timeout = setTimeout(() => socket.destroy(), TIMEOUT_MS);
    let greeted: Promise<Greeting> | undefined;
    let onData: (chunk: Buffer) => void;
    return new Promise<[Greeting, Dict]>((resolve, reject) => {
      onData = (chunk): void => {
        try {
          for (const value of decoder.pushValues(chunk)) {
            if (!(value instanceof Dict)) throw new ArgumentError('The message is not a mapping.');
            if (messages.push(value) > 1) continue;
            greeted = this.#greet(value);
            greeted.catch(reject);
          }
          if (socket.bytesRead > this.#allowedBytes) throw new RefusedError('The greeting is too long.');
          const [, request] = messages;
          if (request) greeted?.then((greeting) => resolve([greeting, request]), reject);
        } catch (error) {
          reject(error);
        }
      };
      socket.on('data', onData).once('close', reject);
    }).finally(() => {
      clearTimeout(timeout);
      // The socket keeps flowing, so that its closing is seen.
      socket.off('data', onData).resume();
    });
  }

  async #greet(message: Dict): Promise<Greeting> {
    if (message.get('version') !== OPERATOR_PROTOCOL_VERSION) {
      throw new SaltError('This command and the running master are from different releases. Restart the master.');
    }
    const { socket, parts } = this;
    const greeting = GREETING.read(message, 'The greeting');
    if (greeting.guest) this.#allowedBytes = parts.guestBytes;
    if (greeting.guest || greeting.enrol !== undefined) return greeting;
    // Nothing more is read until the caller is known.
    socket.pause();
    this.#allowedBytes = Number.POSITIVE_INFINITY;
    if (greeting.token !== undefined) this.#session = await parts.sessions.resume(greeting.token);
    const caller = this.#session ? callerOf(this.#session) : parts.credentials.identify(greeting);
    this.#cancelled.signal.throwIfAborted();
    parts.limits.assign(socket, caller);
    this.#caller = caller;
    socket.resume();
    return greeting;
  }

  async #serve({ enrol }: Greeting, request: Dict, signal: AbortSignal): Promise<void> {
    const [caller, { credentials, publisher, serving }] = [this.#caller, this.parts];
    if (enrol !== undefined) return credentials.enrol(enrol, signal);
    await serving;
    const { run, ask = '', body = new Dict() } = REQUEST.read(request, 'The request');
    if (ask !== END_RUN.name && ask !== CLOSE_SESSION.name) {
      // A command that was interrupted while the master stood still has left its request, and then the socket's end.
      // The event loop reads that end between these two turns.
      await nextTurn();
      await nextTurn();
      signal.throwIfAborted();
    }
    const started = performance.now();
    if (caller && run)
      for await (const event of publisher.run(caller, run, signal)) await this.#send(writeJobEvent(event));
    else for await (const reply of this.#answer(ask, body, signal)) await this.#send(reply);
    this.parts.log.at('debug')?.(`Served ${run ? 'a job' : ask} for ${caller?.user ?? 'a guest'} in ${since(started)}`);
  }

  #answer(command: string, body: Dict, signal: AbortSignal): AsyncIterable<Dict> {
    const [caller, session, { acl, handlers }] = [this.#caller, this.#session, this.parts];
    const answerFrom = <Who>(table: readonly Handler<Who>[], who: Who): AsyncIterable<Dict> | undefined =>
      table.find(({ name }) => name === command)?.answer(who, body, signal);
    if (!caller) {
      const replies = answerFrom(handlers.guest, undefined);
      if (replies) return replies;
      throw refusal('the master was given no credentials');
    }
    // A user who has lost every right may still log out.
    if (command !== CLOSE_SESSION.name) acl.admit(caller);
    const replies = (session && answerFrom(handlers.token, session)) ?? answerFrom(handlers.common, caller);
    if (replies) return replies;
    throw new ArgumentError(`The master has no command '${command}'. Is it an older release?`);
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
