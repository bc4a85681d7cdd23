import type { Opts } from '../config/opts.js';
import { ArgumentError } from '../core/errors.js';
import type { ApiClient } from './command.js';
import { local, localAsync, localBatch, localSubset } from './local-clients.js';
import { runner, starting, wheel } from './master-clients.js';

const CLIENTS: ReadonlyMap<string, ApiClient> = new Map([
  ['local', local],
  ['local_async', localAsync],
  ['local_batch', localBatch],
  ['local_subset', localSubset],
  ['runner', runner],
  ['runner_async', starting('runner')],
  ['wheel', wheel],
  ['wheel_async', starting('wheel')],
]);

export function clientNames(): string[] {
  return [...CLIENTS.keys()];
}

/** The messages are Salt's. */
export function enabledClient(name: string, opts: Opts): ApiClient {
  const client = CLIENTS.get(name);
  if (!client) throw new ArgumentError(`Invalid client specified: '${name}'`);
  if (opts.get('netapi_enable_clients').includes(name)) return client;
  throw new ArgumentError(`Client disabled: '${name}'. Add to 'netapi_enable_clients' master config option to enable.`);
}
