import { once } from 'node:events';
import { chmod } from 'node:fs/promises';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { ConfigError } from '../../core/errors.js';
import { untilAborted } from '../../core/lifecycle.js';
import { type SocketAddress, socketAddress } from '../../core/socket-address.js';
import { operatorFiles } from '../../protocol/operator/location.js';
import type { MasterCore } from '../auth/core.js';
import type { Acl } from './acl/authorise.js';
import type { EauthDesk } from './commands/eauth.js';
import { Credentials, prepareFolder, warnUnlessRoot } from './credentials.js';
import { Exchange, type ExchangeParts, type OperatorDesk, Seats } from './exchange.js';

type Core = Pick<MasterCore, 'opts' | 'log'>;

/** The local socket on which `salt` and `salt-run` reach the master. */
export class OperatorServer {
  readonly #sockets = new Set<Socket>();
  readonly #server: Server = createServer((socket) => this.#accept(socket));
  readonly #parts: ExchangeParts;
  #open: (desk: OperatorDesk) => void = () => {};
  #closed: Promise<void> | undefined;

  private constructor(
    { opts, log }: Core,
    credentials: Credentials,
    eauth: EauthDesk,
    private readonly address: SocketAddress,
  ) {
    const desk = new Promise<OperatorDesk>((resolve) => {
      this.#open = resolve;
    });
    this.#parts = {
      log,
      credentials,
      eauth,
      desk,
      seats: new Seats(),
      maxBytes: opts.get('max_message_size') * 1024 * 1024,
    };
  }

  static async listen(core: Core, authoriser: Acl, eauth: EauthDesk): Promise<OperatorServer> {
    const files = operatorFiles(core.opts);
    const shared = authoriser.hasAcl || core.opts.get('external_auth').size > 0;
    await prepareFolder(files.folder, shared, core.log);
    if (authoriser.hasAcl) warnUnlessRoot(core.log);
    const credentials = new Credentials(files, authoriser);
    const address = socketAddress(files.socket);
    const operators = new OperatorServer(core, credentials, eauth, address);
    try {
      if (await isListening(address.path)) {
        throw new ConfigError(`Another master is already running: its socket ${files.socket} is in use.`);
      }
      await credentials.reset();
      await once(operators.#server.listen(address.path), 'listening');
      operators.#server.on('error', (error) => core.log.error('The operator socket failed.', error));
      await chmod(files.socket, shared ? 0o666 : 0o600);
      return operators;
    } catch (error) {
      await operators.close();
      throw error;
    }
  }

  async serve(desk: OperatorDesk, signal: AbortSignal): Promise<void> {
    this.#open(desk);
    await untilAborted(signal);
    await this.close();
  }

  close(): Promise<void> {
    this.#closed ??= new Promise<unknown>((resolve) => {
      this.#server.close(resolve);
      for (const socket of this.#sockets) socket.destroy();
    }).then(this.address.release);
    return this.#closed;
  }

  #accept(socket: Socket): void {
    this.#sockets.add(socket);
    socket.once('close', () => this.#sockets.delete(socket));
    void new Exchange(socket, this.#parts).run();
  }
}

function isListening(path: string): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(path, () => {
      socket.destroy();
      resolve(true);
    }).on('error', () => resolve(false));
  });
}
