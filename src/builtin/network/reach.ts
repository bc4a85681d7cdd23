import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { Socket } from 'node:net';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { option, runTool, safe, tryTool } from '../../system/command/tool.js';
import { dict } from '../../value/value.js';

const host = safe.word('A name or an address');

async function accepts(address: string, port: number, seconds: number, signal: AbortSignal): Promise<boolean> {
  const socket = new Socket();
  socket.setTimeout(seconds * 1000, () => socket.destroy(new Error('timed out')));
  try {
    await once(socket.connect(port, address), 'connect', { signal });
    return true;
  } catch {
    signal.throwIfAborted();
    return false;
  } finally {
    socket.destroy();
  }
}

/** These functions tell whether, and by which route, other machines can be reached. */
export const reachFunctions: FunctionTable = {
  connect: defineFunction({
    summary: 'Say whether a TCP port accepts a connection.',
    params: {
      host,
      port: p.int('The port'),
      proto: p.oneOf('The protocol', ['tcp']).default('tcp'),
      timeout: p.number('Seconds to wait').default(5),
      family: p.oneOf('The kind of address to use', ['ipv4', 'ipv6']).optional(),
    },
    examples: ["salt '*' network.connect db1 5432 timeout=2"],
    run: async (a, ctx) => {
      const answer = (result: boolean, what: string): Outcome =>
        new Outcome(dict({ result, comment: `${what} on tcp port ${a.port}` }), Number(!result));
      const found = await lookup(a.host, { family: Number(a.family?.at(-1) ?? 0) }).catch(() => undefined);
      if (!found) return answer(false, `Unable to resolve host ${a.host}`);
      const isOpen = await accepts(found.address, a.port, a.timeout, ctx.signal);
      return answer(
        isOpen,
        `${isOpen ? 'Successfully connected' : 'Unable to connect'} to ${a.host} (${found.address})`,
      );
    },
  }),
  ping: defineFunction({
    summary: 'Send four pings, and give what `ping` prints.',
    params: {
      host,
      timeout: p.number('Seconds to wait for an answer').optional(),
      return_boolean: p.bool('Say only whether there was an answer').default(false),
    },
    run: async (a, ctx) => {
      const { retcode, stdout, stderr } = await tryTool(ctx, ['ping', ...option('-W', a.timeout), '-c', '4', a.host]);
      return a.return_boolean ? retcode === 0 : new Outcome(stdout || stderr, Number(retcode !== 0));
    },
  }),
  get_route: defineFunction({
    summary: 'Give the gateway, interface and own address that packets to an address would use.',
    params: { ip: safe.word('The address') },
    examples: ["{{ salt['network.get_route']('10.0.0.1').source }}"],
    run: async (a, ctx) => {
      const route = await runTool(ctx, ['ip', 'route', 'get', a.ip]);
      const after = (word: string): string | null => new RegExp(` ${word} (?:inet6? )?(\\S+)`).exec(route)?.[1] ?? null;
      return dict({ destination: a.ip, gateway: after('via'), interface: after('dev'), source: after('src') });
    },
  }),
};
