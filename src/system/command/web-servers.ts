// Apache and nginx are signalled, and asked for their status, in the same way.
import { text } from 'node:stream/consumers';
import { CommandError } from '../../core/errors.js';
import { redactUrl } from '../../core/redact.js';
import type { Context } from '../../plugin/context.js';
import { Outcome } from '../../plugin/function.js';
import type { HttpRequest } from '../../tree/fileserver/http.js';
import { tryTool } from './tool.js';

/** The result is what the server's command printed, even if it failed. */
export async function signalServer(ctx: Context, words: readonly string[]): Promise<Outcome> {
  const { retcode, stdout, stderr } = await tryTool(ctx, words);
  const ending = retcode === 0 ? 'completed successfully!' : `failed with exit status ${retcode}`;
  return new Outcome((stderr || stdout).trim() || `Command: "${words.join(' ')}" ${ending}`, retcode === 0 ? 0 : 1);
}

export async function statusPage(
  ctx: Context,
  request: Pick<HttpRequest, 'url' | 'headers'>,
  seconds: number,
): Promise<string> {
  const { exchange } = await import('../../tree/fileserver/http.js');
  const late = AbortSignal.timeout(Math.ceil(seconds * 1000));
  const limited = { opts: ctx.opts, log: ctx.log, signal: AbortSignal.any([ctx.signal, late]) };
  try {
    return await exchange(limited, { ...request, verifyTls: true }, async ({ status, reason, body }) => {
      if (status !== 200) throw new CommandError(`HTTP ${status}: ${reason}`);
      return text(body);
    });
  } catch (error) {
    if (error !== late.reason) throw error;
    throw new CommandError(`${redactUrl(request.url)} did not answer in ${seconds} seconds`);
  }
}
