import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import { isExplained } from '../core/errors.js';
import { onAbort } from '../core/lifecycle.js';
import { eventJson } from '../protocol/events/json.js';
import { dict } from '../value/value.js';
import { HttpError } from './http-error.js';
import { JSON_STYLE } from './media.js';
import type { ApiRequest } from './request.js';

/** A reader that takes nothing for this long is dropped. Until then, its events wait in the master's bounded queue. */
const STALL_MS = 30_000;

/** Sends the master's events until the reader leaves, its token ends or salt-api stops. */
export async function streamEvents(request: ApiRequest): Promise<undefined> {
  const { raw, reply, parts } = request;
  if (/\?./.test(raw.url)) {
    throw new HttpError(400, 'The /events endpoint takes no query parameters. Send X-Auth-Token or the cookie.');
  }
  const response = reply.raw;
  const reading = new AbortController();
  response.once('close', () => reading.abort());
  const { fleet, session } = await request.user();
  const events = await fleet.follow('*', reading.signal);
  const release = onAbort(parts.signal, () => reading.abort());
  reply.hijack();
  for (const [name, value = ''] of Object.entries(reply.getHeaders())) response.setHeader(name, value);
  response.writeHead(200, { 'Content-Type': 'text/event-stream;charset=utf-8', 'X-Accel-Buffering': 'no' });
  try {
    await send(response, 'retry: 400\n', reading.signal);
    for await (const { tag, data } of events) {
      // A line break in a tag would let its sender forge a whole event.
      const line = `tag: ${tag.replace(/[\r\n]/g, ' ')}\n`;
      const json = eventJson(data, JSON_STYLE, (shown) => dict({ tag, data: shown }));
      await send(response, `${line}data: ${json}\n\n`, reading.signal);
    }
  } catch (error) {
    if (isExplained(error)) parts.log.info(`The event stream of ${session.name} ended: ${error.message}`);
    else if (!reading.signal.aborted) parts.log.error(`The event stream of ${session.name} failed`, error);
  } finally {
    release();
    response.end();
  }
  return undefined;
}

async function send(response: ServerResponse, text: string, signal: AbortSignal): Promise<void> {
  if (response.write(text)) return;
  const stall = setTimeout(() => response.destroy(), STALL_MS);
  await once(response, 'drain', { signal }).finally(() => clearTimeout(stall));
}
