// The client of Docker's Engine API.
import type { Readable } from 'node:stream';
import { ArgumentError, CommandError, errorCode, messageOf } from '../../core/errors.js';
import { LONGEST_TIMER_MS } from '../../core/lifecycle.js';
import { OUTPUT_LIMIT } from '../../core/process.js';
import { redactUrl } from '../../core/redact.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type Outcome } from '../../plugin/function.js';
import { type Args, type Param, type Params, p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { clientSetting, Unreachable } from '../../system/databases/objects.js';
import { dumpJson, parseJson } from '../../value/json.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';
import { textWithoutSecrets } from './secrets.js';

const TIMEOUT = 60;

export const clientTimeout: Param<number> = p.number('Seconds to wait for an answer from the engine').default(TIMEOUT);

export interface EngineRequest {
  readonly query?: Readonly<Record<string, Value | undefined>>;
  /** A mapping is sent as JSON, and a stream as a tar archive. */
  readonly body?: Dict | Readable;
  readonly headers?: Readonly<Record<string, string | undefined>>;
  /** How many seconds the work itself may take, beyond the client's timeout. */
  readonly takes?: number;
}

type Method = 'GET' | 'POST' | 'DELETE';

/** The engine answered, and refused. */
export class EngineError extends CommandError {
  constructor(
    readonly status: number,
    readonly reason: string,
  ) {
    super(`Error ${status}: ${reason}`);
  }
}

export class Engine {
  constructor(
    readonly ctx: Context,
    private readonly timeout: number = TIMEOUT,
  ) {}

  /** The engine's address, where it is not the usual socket. */
  async url(): Promise<string | undefined> {
    if (await clientSetting(this.ctx, 'docker.machine')) {
      throw new CommandError("The setting 'docker.machine' is not supported. Name the engine with 'docker.url'.");
    }
    return (await clientSetting(this.ctx, 'docker.url')) ?? (process.env.DOCKER_HOST || undefined);
  }

  async bytes(method: Method, path: string, { query, body, headers, takes = 0 }: EngineRequest = {}): Promise<Buffer> {
    const url = (await this.url()) ?? 'unix:///var/run/docker.sock';
    const version = (await clientSetting(this.ctx, 'docker.version')) ?? 'auto';
    const { origin, socketPath } = addressOf(url);
    const limit = (this.timeout + takes) * 1000;
    const timeout = limit > LONGEST_TIMER_MS ? 0 : Math.ceil(limit);
    const { Client } = await import('undici');
    const limits = { headersTimeout: timeout, bodyTimeout: timeout, maxResponseSize: OUTPUT_LIMIT };
    const client = new Client(origin, { socketPath, ...limits });
    try {
      const response = await client.request({
        method,
        path: `${version === 'auto' ? '' : `/v${encodeURIComponent(version)}`}${path}?${queryString(query)}`,
        headers: { ...headers, 'content-type': body && `application/${body instanceof Dict ? 'json' : 'x-tar'}` },
        body: body instanceof Dict ? dumpJson(body) : body,
        signal: this.ctx.signal,
      });
      const bytes = Buffer.from(await response.body.arrayBuffer());
      // 304 says that a container is already started or stopped.
      if (response.statusCode < 300 || response.statusCode === 304) return bytes;
      throw new EngineError(response.statusCode, textWithoutSecrets(reasonIn(bytes.toString())));
    } catch (error) {
      this.ctx.signal.throwIfAborted();
      throw error instanceof EngineError ? error : failure(redactUrl(url), error, limit / 1000);
    } finally {
      await client.destroy();
    }
  }

  async json(method: Method, path: string, request?: EngineRequest): Promise<Value> {
    const text = (await this.bytes(method, path, request)).toString();
    return text.trim() ? parseJson(text, "the engine's answer") : null;
  }

  async get(path: string, query?: EngineRequest['query']): Promise<Dict> {
    return mappingOf(await this.json('GET', path, { query }));
  }

  async list(path: string, query?: EngineRequest['query']): Promise<Dict[]> {
    return itemsOf(await this.json('GET', path, { query })).map(mappingOf);
  }

  async post(path: string, request?: EngineRequest): Promise<Dict> {
    return mappingOf(await this.json('POST', path, request));
  }

  /** The lines of progress of a pull, push, build or load, which may take as long as the job lives. */
  async events(path: string, request: EngineRequest): Promise<Dict[]> {
    const lines = (await this.bytes('POST', path, { ...request, takes: Infinity })).toString().split('\n');
    return lines.filter((line) => line.trim()).map((line) => mappingOf(parseJson(line, "the engine's answer")));
  }
}

function addressOf(url: string): { origin: string; socketPath?: string } {
  const socket = /^(?:http\+)?unix:\/*(.+)$/.exec(url)?.[1];
  if (socket) return { origin: 'http://localhost', socketPath: `/${socket}` };
  const web = url.replace(/^tcp:/, 'http:');
  if (/^https?:/.test(web) && URL.canParse(web)) return { origin: new URL(web).origin };
  throw new CommandError(`The Docker engine's address must be a unix, tcp, http or https URL, not ${redactUrl(url)}`);
}

function queryString(query: EngineRequest['query'] = {}): string {
  const given = Object.entries(query).flatMap(([name, value = null]): [string, string][] =>
    value === null ? [] : [[name, typeof value === 'string' ? value : dumpJson(value)]],
  );
  return new URLSearchParams(given).toString();
}

function reasonIn(body: string): string {
  return body.startsWith('{') ? textAt(parseJson(body, "the engine's answer"), 'message') : body.trim();
}

function failure(url: string, error: unknown, seconds: number): CommandError {
  const code = errorCode(error) ?? '';
  if (['ENOENT', 'ECONNREFUSED'].includes(code) && (error as NodeJS.ErrnoException).syscall === 'connect') {
    return new Unreachable(`Cannot connect to the Docker engine at ${url} (${code}). Is it running?`);
  }
  if (['UND_ERR_HEADERS_TIMEOUT', 'UND_ERR_BODY_TIMEOUT'].includes(code)) {
    return new CommandError(`The Docker engine at ${url} did not answer in ${seconds} seconds`);
  }
  if (code === 'UND_ERR_RES_EXCEEDED_MAX_SIZE') {
    return new CommandError(`The Docker engine's answer is larger than ${OUTPUT_LIMIT / 2 ** 20} MiB`);
  }
  return new CommandError(`The request to the Docker engine at ${url} failed: ${messageOf(error)}`);
}

/** The path of one object. The engine reads an escaped slash as a slash, so only an image's name may have one. */
export function pathOf(kind: 'containers' | 'images' | 'networks' | 'volumes', name: string, action = ''): string {
  const bare = kind === 'containers' ? name.replace(/^\//, '') : name;
  if (bare === '' || (kind !== 'images' && bare.includes('/'))) {
    throw new ArgumentError(`'${name}' is not a valid name for one of Docker's ${kind}.`);
  }
  return `/${kind}/${encodeURIComponent(bare)}${action && `/${action}`}`;
}

/** A handler for a promise's `catch`, in which an object that does not exist gives undefined. */
export function undefinedIfAbsent(error: unknown): undefined {
  if (error instanceof EngineError && error.status === 404) return undefined;
  throw error;
}

export function valueAt(data: Value | undefined, ...keys: string[]): Value {
  return keys.reduce((found: Value, key) => mappingOf(found).get(key) ?? null, data ?? null);
}

export function textAt(data: Value | undefined, ...keys: string[]): string {
  return str(valueAt(data, ...keys) ?? '');
}

/** The engine writes an empty list as null. */
export function itemsOf(value: Value | undefined): Value[] {
  return [...(sequenceOf(value) ?? [])];
}

/** Turns Salt's `filters` into the engine's, which are lists of text. */
export function filtersOf(filters: Dict | null): Dict | null {
  const text = (value: Value): string => (typeof value === 'boolean' ? String(value) : str(value));
  return filters && new Dict(Array.from(filters, ([name, value]) => [name, (sequenceOf(value) ?? [value]).map(text)]));
}

export function dockerFunction<P extends Params>(
  summary: string,
  params: P,
  run: (engine: Engine, args: Args<P>) => Promise<Value | Outcome>,
): FunctionSpec {
  return defineFunction({
    summary,
    params,
    run: (args, ctx) => run(new Engine(ctx, (args as { client_timeout?: number }).client_timeout), args),
  });
}
