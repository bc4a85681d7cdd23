import { CommandError } from '../../core/errors.js';
import { redactUrl } from '../../core/redact.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { runTool } from '../../system/command/tool.js';
import { signalServer, statusPage } from '../../system/command/web-servers.js';
import { onFamily } from '../../system/os-family.js';
import { str } from '../../value/repr.js';
import { Dict, dict, Float, type Value } from '../../value/value.js';
import { entryFunctions } from '../webutil/htpasswd.js';
import { configFunction } from './config-file.js';
import { enablingFunctions } from './enabling.js';

const SIGNALS = ['start', 'stop', 'restart', 'graceful', 'graceful-stop'];
const QUESTIONS = ['configtest', 'status', 'fullstatus'];
const WORKER_STATES = '_SRWKDCLGI.';

function controlProgram({ grains }: Context): string {
  return onFamily('Debian', 'Suse')(grains) ? 'apache2ctl' : 'apachectl';
}

function listing(summary: string, option: string, read: (output: string) => Value): FunctionSpec {
  return defineFunction({
    summary,
    params: {},
    run: async (_, ctx) => read(await runTool(ctx, [controlProgram(ctx), option])),
  });
}

function fieldsIn(output: string): [string, string][] {
  return Array.from(output.matchAll(/^(.+?): (.*)/gm), ([, name = '', value = '']) => [name.trim(), value.trim()]);
}

function buildOf(output: string): Dict {
  const fields = fieldsIn(output).map(([name, value]): [string, Value] => [
    name.toLowerCase().replaceAll(' ', '_'),
    value,
  ]);
  return new Dict([['compiled_with', output.match(/(?<=^ -D ).*/gm) ?? []], ...fields]);
}

function directivesOf(output: string): Dict {
  const entries = output.split(/\n(?!\t)/).map((entry) => entry.split(/\n?\t/));
  return new Dict(entries.map(([directive = '', ...lines]) => [directive, lines.join('\n')]));
}

function virtualHostsOf(output: string): Dict {
  const addresses = new Dict();
  for (const [, address = '', lines = ''] of output.matchAll(/^(\S+) +is a NameVirtualHost((?:\n .*)*)/gm)) {
    const hosts = new Dict();
    for (const [, port, vhost = '', conf] of lines.matchAll(
      /(?:default server|port (\S+) namevhost) (\S+) \((.*)\)/g,
    )) {
      hosts.set(port ? vhost : 'default', dict({ vhost, conf, port }));
    }
    addresses.set(address, hosts);
  }
  return addresses;
}

function figureOf(text: string): Value {
  if (/^\d+$/.test(text)) return Number(text);
  return /^\d*\.?\d+(e[-+]\d+)?$/.test(text) ? new Float(Number(text)) : text;
}

async function serverStatus(profile: string, ctx: Context): Promise<Dict> {
  const settings = mappingOf(await ctx.call('config.get', [`apache.server-status:${profile}`]));
  const setting = (name: string, fallback = ''): string => str(settings.get(name) ?? fallback);
  const url = setting('url', 'http://localhost/server-status');
  const login = Buffer.from(`${setting('user')}:${setting('pass')}`).toString('base64');
  const headers = setting('user') ? { authorization: `Basic ${login}` } : undefined;
  const seconds = p.number('').coerce(setting('timeout', '5'));
  const fields = new Map(fieldsIn(await statusPage(ctx, { url: `${url}?auto`, headers }, seconds)));
  const workers = fields.get('Scoreboard');
  if (workers === undefined) throw new CommandError(`${redactUrl(url)} is not a page of mod_status`);
  const counts = new Dict(Array.from(WORKER_STATES, (state) => [state, workers.split(state).length - 1]));
  return new Dict(Array.from(fields, ([name, value]) => [name, figureOf(value)])).set('Scoreboard', counts);
}

export const functions: FunctionTable = {
  ...enablingFunctions,
  ...entryFunctions,
  config: configFunction,
  version: listing("Give Apache's version.", '-v', (output) => fieldsIn(output)[0]?.[1] ?? null),
  fullversion: listing('Describe how Apache was built.', '-V', buildOf),
  modules: listing('List the loaded modules, as `static` and `shared`.', '-M', (output) =>
    dict({ static: output.match(/\S+(?= \(static\))/g) ?? [], shared: output.match(/\S+(?= \(shared\))/g) ?? [] }),
  ),
  servermods: listing('List the modules that are compiled in.', '-l', (output) => output.match(/\S+\.c$/gm) ?? []),
  directives: listing('Describe each directive that Apache knows.', '-L', directivesOf),
  vhosts: listing('List the virtual hosts of each address that has several.', '-S', virtualHostsOf),
  signal: defineFunction({
    summary: 'Start, stop or reload Apache, or test its config.',
    params: { signal: p.oneOf('What to do', [...SIGNALS, ...QUESTIONS]) },
    examples: ["salt '*' apache.signal graceful"],
    run: ({ signal }, ctx) =>
      signalServer(ctx, [controlProgram(ctx), ...(SIGNALS.includes(signal) ? ['-k', signal] : [signal])]),
  }),
  server_status: defineFunction({
    summary: "Give the figures of mod_status's page.",
    params: {
      profile: p
        .str('The key of `apache.server-status` that holds its `url`, `user`, `pass` and `timeout`')
        .default('default'),
    },
    run: (a, ctx) => serverStatus(a.profile, ctx),
  }),
};
