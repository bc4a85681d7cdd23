import { CommandError } from '../core/errors.js';
import { redactUrl } from '../core/redact.js';
import type { Context } from '../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { toolFailure, tryTool } from '../system/command/tool.js';
import { signalServer, statusPage } from '../system/command/web-servers.js';
import { which } from '../system/which.js';
import { Dict, dict } from '../value/value.js';

/** The figures of `stub_status`, in the order of its page. */
const FIGURES = ['active connections', 'accepted', 'handled', 'requests', 'reading', 'writing', 'waiting'];

/** nginx describes itself on standard error. */
async function description(ctx: Context, option: string): Promise<string> {
  const result = await tryTool(ctx, ['nginx', option]);
  if (result.retcode !== 0) throw toolFailure('nginx', result);
  return result.stderr;
}

export const functions: FunctionTable = {
  version: defineFunction({
    summary: "Give nginx's version.",
    params: {},
    run: async (_, ctx) => /[^/\n]*$/m.exec(await description(ctx, '-v'))?.[0] ?? null,
  }),
  build_info: defineFunction({
    summary: 'Describe how nginx was built.',
    params: {},
    run: async (_, ctx) => {
      const [info = '', options = ''] = (await description(ctx, '-V')).split('\nconfigure arguments:');
      return dict({ info: info.split('\n'), 'build arguments': options.match(/(?:'[^']*'|\S)+/g) ?? [] });
    },
  }),
  configtest: defineFunction({
    summary: "Test nginx's config.",
    params: {},
    run: async (_, ctx) => {
      const { retcode, stderr } = await tryTool(ctx, ['nginx', '-t']);
      if (retcode === 0) return dict({ comment: 'Syntax OK', stdout: stderr, result: true });
      return new Outcome(dict({ comment: 'Syntax Error', stderr, result: false }), 1);
    },
  }),
  signal: defineFunction({
    summary: 'Start, stop or reload nginx, or have it open its logs again.',
    params: { signal: p.oneOf('What to do', ['start', 'reopen', 'stop', 'quit', 'reload']) },
    examples: ["salt '*' nginx.signal reload"],
    run: ({ signal }, ctx) =>
      signalServer(ctx, [which('nginx') ?? 'nginx', ...(signal === 'start' ? [] : ['-s', signal])]),
  }),
  status: defineFunction({
    summary: 'Give the figures of a `stub_status` page.',
    params: { url: p.str("The page's URL").default('http://127.0.0.1/status') },
    run: async ({ url }, ctx) => {
      const page = await statusPage(ctx, { url }, 30);
      const figures = page.startsWith('Active connections:') ? page.match(/\d+/g) : null;
      if (figures?.length !== FIGURES.length) throw new CommandError(`${redactUrl(url)} is not a page of stub_status`);
      return new Dict(FIGURES.map((name, at) => [name, Number(figures[at])]));
    },
  }),
};
