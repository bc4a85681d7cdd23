import { once } from 'node:events';
import { chmod } from 'node:fs/promises';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { AuditLog } from '../../client/audit.js';
import type { LiveConfig } from '../../config/live.js';
import { ConfigError } from '../../core/errors.js';
import { untilAborted } from '../../core/lifecycle.js';
import type { Logger } from '../../core/logger.js';
import { LossWatch } from '../../core/loss-watch.js';
import { type SocketAddress, socketAddress } from '../../core/socket-address.js';
import type { EventBus } from '../../protocol/events/bus.js';
import { type OperatorFiles, operatorFiles } from '../../protocol/operator/location.js';
import type { TokenStore } from '../../store/tables/tokens.js';
import type { Publisher } from '../jobs/publisher.js';
import type { Acl } from './acl/authorise.js';
import { guestHandlers, tokenHandlers } from './commands/eauth.js';
import type { Handler } from './commands/handler.js';
import { OperatorSecrets, prepareFolder, warnUnlessRoot } from './credentials.js';
import { LoginSessions } from './eauth/sessions.js';
import { ConnectionLimits, Exchange, type ExchangeParts } from './exchange.js';

const MIB = 1024 * 1024;
const LOGIN_BYTES = 8192;
const OPEN_HOOK_BYTES = 16 * MIB;

interface OperatorParts {
  readonly config: LiveConfig;
  readonly log: Logger;
  readonly bus: EventBus;
  readonly acl: Acl;
  readonly tokens: TokenStore;
  readonly publisher: Publisher;
  /** The commands that every identified caller may send. */
  readonly handlers: readonly Handler[];
}

/** The local socket on which `salt` and `salt-run` reach the master. */
export class OperatorServer {
  readonly #sockets = new Set<Socket>();
  readonly #server: Server = createServer((socket) => this.#accept(socket));
  readonly #parts: ExchangeParts;
  readonly #losses: LossWatch;
  #address: SocketAddress | undefined;
  #startServing: () => void = () => {};
  #closed: Promise<void> | undefined;

  private constructor(
    { config, log, bus, acl, tokens, publisher, handlers }: OperatorParts,
    private readonly credentials: OperatorSecrets,
  ) {
    const { opts } = config;
    this.#losses = new LossWatch(log);
    const sessions = new LoginSessions(config, () => acl.rights.grants, tokens, log);
    const hookIsOpen = opts.get('rest_cherrypy').get('webhook_disable_auth') === true;
    this.#parts = {
      log,
      audit: new AuditLog(opts, log),
      acl,
      credentials,
      sessions,
      publisher,
      handlers: {
        guest: guestHandlers(sessions, bus, hookIsOpen),
        token: tokenHandlers(sessions, acl, bus, config),
        common: handlers,
      },
      limits: new ConnectionLimits(),
      serving: new Promise((resolve) => {
        this.#startServing = resolve;
      }),
      maxBytes: opts.get('max_message_size') * MIB,
      guestBytes: hookIsOpen ? OPEN_HOOK_BYTES : LOGIN_BYTES,
    };
  }

  /** Requests that arrive before `serve` wait for it. */
  static async listen(parts: OperatorParts): Promise<OperatorServer> {
    const { config, log, acl } = parts;
    const files = operatorFiles(config.opts);
    if (acl.rights.hasAcl) warnUnlessRoot(log);
    const operators = new OperatorServer(parts, new OperatorSecrets(files, acl));
    const bind = (): Promise<void> => operators.#bind(files, acl.rights.shared);
    try {
      await bind();
    } catch (error) {
      await operators.close();
      throw error;
    }
    operators.#server.on('error', (error) => log.error('The operator socket failed.', error));
    for (const path of [files.socket, files.adminSecret]) operators.#losses.watch(path, bind);
    let before = acl.rights;
    config.onChange(async () => {
      const [{ hasAcl, shared }, was] = [acl.rights, before];
      before = acl.rights;
      if (hasAcl && !was.hasAcl) warnUnlessRoot(log);
      if (shared === was.shared) return;
      await prepareFolder(files.folder, shared, log);
      await chmod(files.socket, socketMode(shared));
    });
    return operators;
  }

  get sessions(): LoginSessions {
    return this.#parts.sessions;
  }

  /** Makes the folder, the socket and the secret. Commands that are already connected stay so. */
  async #bind(files: OperatorFiles, shared: boolean): Promise<void> {
    if (this.#server.listening) this.#server.close();
    this.#releaseAddress();
    await prepareFolder(files.folder, shared, this.#parts.log);
    this.#address = socketAddress(files.socket);
    if (await isListening(this.#address.path)) {
      throw new ConfigError(`Another master is already running: its socket ${files.socket} is in use.`);
    }
    await this.credentials.reset();
    await once(this.#server.listen(this.#address.path), 'listening');
    await chmod(files.socket, socketMode(shared));
  }

  #releaseAddress(): void {
    this.#address?.release();
    this.#address = undefined;
  }

  async serve(signal: AbortSignal): Promise<void> {
    this.#startServing();
    await untilAborted(signal);
    await this.close();
  }

  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  async #close(): Promise<void> {
    await this.#losses.close();
    this.#parts.audit.countSkipped();
    for (const socket of this.#sockets) socket.destroy();
    await new Promise((resolve) => this.#server.close(resolve));
    this.#releaseAddress();
  }

  #accept(socket: Socket): void {
    this.#sockets.add(socket);
    socket.once('close', () => this.#sockets.delete(socket));
    void new Exchange(socket, this.#parts).run();
  }
}

function socketMode(shared: boolean): number {
  return shared ? 0o666 : 0o600;
}

function isListening(path: string): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(path, () => {
      socket.destroy();
      resolve(true);
    }).on('error', () => resolve(false));
  });
}
