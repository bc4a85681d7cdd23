import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { writeAtomic } from '../../core/atomic-write.js';
import { CommandError } from '../../core/errors.js';
import { didYouMean } from '../../core/suggest.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { pack } from '../../protocol/codec.js';
import { unpackStored } from '../../protocol/stored.js';
import { isFile } from '../../system/files/inspect.js';
import { testsByDefault } from '../../tree/state/setup.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy } from '../../value/value.js';

const FORMAT_VERSION = 1;
const name = p.str("The request's name");
const kwargs = p.extra('Arguments of `state.apply`');

function pathOf({ opts }: Context): string {
  return join(opts.get('cachedir'), 'state_requests.p');
}

function readRequests(ctx: Context): Dict {
  if (!isFile(pathOf(ctx))) return new Dict();
  const stored = unpackStored(readFileSync(pathOf(ctx)));
  const requests = stored instanceof Dict && stored.get('version') === FORMAT_VERSION && stored.get('requests');
  if (requests instanceof Dict) return requests;
  throw new CommandError(
    `${pathOf(ctx)} is damaged, or in the format of another release. state.clear_request removes it.`,
  );
}

async function writeRequests(ctx: Context, requests: Dict): Promise<void> {
  if (requests.size === 0) return rmSync(pathOf(ctx), { force: true });
  mkdirSync(dirname(pathOf(ctx)), { recursive: true });
  await writeAtomic(pathOf(ctx), pack(dict({ version: FORMAT_VERSION, requests })), { mode: 0o600 });
}

function requestNamed(wanted: string, ctx: Context): Dict {
  const requests = readRequests(ctx);
  const request = requests.get(wanted);
  if (request instanceof Dict) return request;
  throw new CommandError(
    `There is no request named '${wanted}'.${didYouMean(wanted, Array.from(requests.keys(), str))}`,
  );
}

async function forget(unwanted: string, ctx: Context): Promise<boolean> {
  const requests = readRequests(ctx);
  const existed = requests.delete(unwanted);
  await writeRequests(ctx, requests);
  return existed;
}

function isDryRun(options: Dict, ctx: Context): boolean {
  return truthy(options.get('mock')) || truthy(options.get('test') ?? testsByDefault(ctx));
}

/** A run that one person asks for, and another approves later. */
export const stagingFunctions: FunctionTable = {
  request: defineFunction({
    summary: 'Make a dry run, and keep it as a request for `state.run_request` to apply.',
    params: {
      mods: p.any('The SLS files; by default, a highstate').default(null),
      kwargs,
      name: name.default('default'),
    },
    examples: ["salt db1 state.request postgres name=upgrade pillar='{version: 17}'"],
    runsIn: 'state run',
    async run(a, ctx) {
      const options = a.kwargs.set('test', true);
      const outcome = await ctx.invoke('state.apply', [a.mods], options);
      const request = dict({ test_run: outcome.value, mods: a.mods, kwargs: options });
      await writeRequests(ctx, readRequests(ctx).set(a.name, request));
      return outcome;
    },
  }),
  check_request: defineFunction({
    summary: 'Show the requests that are waiting, or one of them.',
    params: { name: name.optional() },
    run: (a, ctx) => (a.name ? requestNamed(a.name, ctx) : readRequests(ctx)),
  }),
  clear_request: defineFunction({
    summary: 'Drop a request, or all of them.',
    params: { name: name.optional() },
    async run(a, ctx) {
      if (a.name) return (await forget(a.name, ctx)) || new Outcome(false, 1);
      await writeRequests(ctx, new Dict());
      return true;
    },
  }),
  run_request: defineFunction({
    summary: 'Apply a request, and drop it once its states have run.',
    params: { name: name.default('default'), kwargs },
    runsIn: 'state run',
    async run(a, ctx) {
      if (readRequests(ctx).size === 0) {
        ctx.log.warn('No request is waiting to be run.');
        return new Outcome(new Dict(), 1);
      }
      const request = requestNamed(a.name, ctx);
      const options = p.dict('').coerce(request.get('kwargs') ?? null);
      options.delete('test');
      const outcome = await ctx.invoke('state.apply', [request.get('mods') ?? null], options.update(a.kwargs));
      if (outcome.value instanceof Dict && !isDryRun(options, ctx)) await forget(a.name, ctx);
      return outcome;
    },
  }),
};
