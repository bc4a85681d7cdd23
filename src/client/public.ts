/** `saltpan/client`. Programs depend on every name here, so names may be added but never changed. */
import { setMaxListeners } from 'node:events';
import { loadConfig } from '../config/load.js';
import type { Opts } from '../config/opts.js';
import { DeniedError, OutageError, SaltError, ThrottledError } from '../core/errors.js';
import type { Fleet, FleetEvent } from '../plugin/fleet.js';
import { toWireArgs } from '../plugin/wire-args.js';
import { applyPlugins } from '../tree/config-plugins.js';
import { plain, toValue } from '../tree/extensions/javascript/data.js';
import { str } from '../value/repr.js';
import { Dict, type Value } from '../value/value.js';
import { connectToMaster } from './connect.js';
import { logIn, logOut, resumeSession } from './login.js';
import type {
  CallOptions,
  Client,
  ConnectOptions,
  ErrorCode,
  MinionResult,
  RunnerResult,
  RunOptions,
  SaltEvent,
} from './public-types.js';
import { describeSilence } from './silence.js';

export type * from './public-types.js';

export class ClientError extends Error {
  override name = 'ClientError';

  constructor(
    readonly code: ErrorCode,
    message: string,
  ) {
    super(message);
  }
}

/** A client of the master on this machine. It keeps no connection open between calls, so the master may restart. */
export async function connect({ configDir, auth }: ConnectOptions = {}): Promise<Client> {
  try {
    const { opts } = await loadConfig('master', configDir, undefined, { program: 'client', applyPlugins });
    if (!auth) return new LocalClient(opts, await connectToMaster(opts));
    if ('token' in auth) return new LocalClient(opts, (await resumeSession(opts, auth.token)).fleet);
    const user = await logIn(opts, { eauth: auth.eauth, username: auth.username, password: auth.password });
    return new LocalClient(opts, user.fleet, () => logOut(user));
  } catch (error) {
    throw publicError(error);
  }
}

function publicError(error: unknown): unknown {
  if (!(error instanceof SaltError)) return error;
  if (error instanceof DeniedError) return new ClientError('denied', error.message);
  const passing = error instanceof OutageError || error instanceof ThrottledError;
  return new ClientError(passing ? 'unavailable' : 'invalid', error.message);
}

function wireArgs({ args = [], kwargs = {} }: CallOptions): Value[] {
  const keywords = Object.entries(kwargs).filter(([, value]) => value !== undefined);
  return toWireArgs({
    args: args.map((value) => toValue(value)),
    kwargs: new Dict(keywords.map(([name, value]) => [name, toValue(value)])),
  });
}

class LocalClient implements Client {
  readonly #opts: Opts;
  readonly #fleet: Fleet;
  readonly #logOut: (() => Promise<void>) | undefined;
  readonly #closing = new AbortController();

  constructor(opts: Opts, fleet: Fleet, logOut?: () => Promise<void>) {
    [this.#opts, this.#fleet, this.#logOut] = [opts, fleet, logOut];
    setMaxListeners(0, this.#closing.signal);
  }

  async *run(target: string | readonly string[], fun: string, options: RunOptions = {}): AsyncGenerator<MinionResult> {
    const { timeout = this.#opts.get('timeout'), targetType = typeof target === 'string' ? 'glob' : 'list' } = options;
    let jid = '';
    try {
      const request = {
        target: { expression: toValue(target), type: targetType },
        fun,
        arg: wireArgs(options),
        timeout,
      };
      for await (const event of this.#fleet.run(request, this.#until(options.signal))) {
        if (event.type === 'published') {
          if (event.jid === undefined) throw new ClientError('no-match', 'No minions matched the target.');
          jid = event.jid;
        } else if (event.type === 'return') {
          const { id, value, retcode } = event;
          yield { id, jid, ok: retcode === 0, returned: true, value: plain(value), retcode };
        } else if (event.type === 'silent') {
          yield { id: event.id, jid, ok: false, returned: false, reason: describeSilence(event, jid) };
        }
      }
    } catch (error) {
      throw publicError(error);
    }
  }

  async runner(fun: string, options: CallOptions = {}): Promise<RunnerResult> {
    try {
      const call = { client: 'runner', fun, arg: wireArgs(options) } as const;
      const { jid, retcode, value } = await this.#fleet.call(call, this.#until(options.signal));
      return { jid, ok: retcode === 0, value: plain(value) };
    } catch (error) {
      throw publicError(error);
    }
  }

  async events(tag = '*', { signal }: Pick<CallOptions, 'signal'> = {}): Promise<AsyncIterable<SaltEvent>> {
    try {
      const until = this.#until(signal);
      return eventsOf(await this.#fleet.follow(tag, until), until);
    } catch (error) {
      throw publicError(error);
    }
  }

  async close(): Promise<void> {
    if (this.#closing.signal.aborted) return;
    this.#closing.abort(new ClientError('closed', 'The client is closed.'));
    await this.#logOut?.().catch((error) => {
      // A token that has expired needs no revoking.
      if (!(error instanceof DeniedError)) throw publicError(error);
    });
  }

  #until(signal: AbortSignal | undefined): AbortSignal {
    return signal ? AbortSignal.any([signal, this.#closing.signal]) : this.#closing.signal;
  }
}

async function* eventsOf(events: AsyncIterable<FleetEvent>, until: AbortSignal): AsyncGenerator<SaltEvent> {
  try {
    for await (const { tag, data } of events) {
      yield { tag, data: Object.fromEntries(Array.from(data, ([key, value]) => [str(key), plain(value)])) };
    }
  } catch (error) {
    if (!until.aborted) throw publicError(error);
  }
}
