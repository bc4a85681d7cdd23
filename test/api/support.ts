import { onTestFinished } from 'vitest';
import { runApi } from '../../src/api/server.js';
import { LiveConfig } from '../../src/config/live.js';
import { silentLogger } from '../../src/core/logger.js';
import { openBench } from '../master/jobs/bench.js';
import { freePort } from '../support/fleet.js';

export const SECRET = 'open sesame';
export const ALL_CLIENTS = ['local', 'runner', 'wheel']
  .flatMap((name) => [name, `${name}_async`])
  .concat('local_batch', 'local_subset');

export function credentials(username = 'ci', password = SECRET, eauth = 'sharedsecret') {
  return { username, password, eauth };
}

/** Requests to a salt-api on loopback. A body makes it a POST. */
export function httpClient(port: number) {
  const url = `http://127.0.0.1:${port}`;
  async function send(path: string, body?: unknown, headers: Record<string, string> = {}) {
    const response = await fetch(url + path, {
      method: body === undefined ? 'GET' : 'POST',
      body: typeof body === 'string' ? body : JSON.stringify(body),
      headers: { ...(body !== undefined && { 'Content-Type': 'application/json' }), ...headers },
    });
    const text = await response.text();
    const json = response.headers.get('content-type') === 'application/json' ? JSON.parse(text) : undefined;
    return { status: response.status, headers: response.headers, text, json };
  }
  /** Gives the header that carries the session. */
  async function login(fields: object = credentials()) {
    return { 'X-Auth-Token': (await send('/login', fields)).json.return[0].token as string };
  }
  /** `text` grows as events come, and `ended` resolves when the stream does. */
  async function events(headers: Record<string, string>) {
    const response = await fetch(`${url}/events`, { headers });
    const stream = { response, text: '', ended: Promise.resolve() };
    stream.ended = (async () => {
      for await (const chunk of response.body ?? []) stream.text += Buffer.from(chunk);
    })().catch(() => {});
    return stream;
  }
  return { url, send, login, events };
}

/** A master's job service and a salt-api in this process, which can read the administrator's secret. */
export async function openApi(config: object = {}, rest: object = {}) {
  const port = await freePort();
  const bench = await openBench(['db1', 'web1'], {
    sharedsecret: SECRET,
    external_auth: { sharedsecret: { ci: ['test.*'] } },
    netapi_enable_clients: ALL_CLIENTS,
    rest_cherrypy: { host: '127.0.0.1', port, disable_ssl: true, ...rest },
    ...config,
  });
  const keep = (text: string) => void bench.logged.push(text);
  const stopping = new AbortController();
  await new Promise<void>((ready, failed) => {
    const stopped = runApi(
      new LiveConfig(bench.opts),
      { ...silentLogger, info: keep, warn: keep },
      stopping.signal,
      ready,
    ).catch(failed);
    onTestFinished(() => {
      stopping.abort();
      return stopped;
    });
  });
  return { ...httpClient(port), bench, port };
}
