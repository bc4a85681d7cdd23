import { ConfigError } from '../../core/errors.js';
import type { Transport } from '../transport.js';

/** Only the chosen transport's code is loaded, and libzmq only for zeromq. */
export async function loadTransport(name: string): Promise<Transport> {
  if (name === 'zeromq') {
    const [server, client] = await Promise.all([import('./zeromq/server.js'), import('./zeromq/client.js')]);
    return { ...server, ...client };
  }
  if (name === 'tcp') {
    const [requests, publishes, client] = await Promise.all([
      import('./tcp/request-server.js'),
      import('./tcp/publish-server.js'),
      import('./tcp/client.js'),
    ]);
    return { ...requests, ...publishes, ...client };
  }
  throw new ConfigError(`The transport '${name}' is not supported. Use 'zeromq' or 'tcp'.`);
}
