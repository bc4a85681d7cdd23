import { posix } from 'node:path';
import { SaltError } from '../../../core/errors.js';
import { jinjaGlobals } from '../../../languages/jinja/library/globals.js';
import { fillDict } from '../../../languages/jinja/python/collection-methods.js';
import { pure } from '../../../languages/jinja/runtime/native.js';
import { NativeFunction, TemplateObject } from '../../../languages/jinja/runtime/objects.js';
import type { Context } from '../../../plugin/context.js';
import type { RenderRequest } from '../../../plugin/render.js';
import { str } from '../../../value/repr.js';
import { Dict, deepCopy, OrderedDict, type Value } from '../../../value/value.js';
import { treeJinja } from '../filters/tree.js';
import { callable, SaltFunctions } from '../salt-object.js';

/** The variables that every template of one render starts with. */
export function templateVariables(request: RenderRequest, ctx: Context): Map<string, Value> {
  const variables = jinjaGlobals();
  for (const [name, own] of Object.entries(treeJinja('global', ctx)))
    variables.set(name, new NativeFunction(name, own));
  const usual = {
    odict: new NativeFunction('odict', (_, args, kwargs) => fillDict(new OrderedDict(), args, kwargs)),
    raise: new NativeFunction('raise', pure('msg', raise)),
    ifelse: callable('match.ifelse', ctx),
    show_full_context: new NativeFunction('show_full_context', (run) =>
      describe(run.callingScope?.snapshot() ?? variables),
    ),
    salt: new SaltFunctions(ctx),
    grains: ctx.grains,
    pillar: ctx.pillar,
    opts: visibleOpts(ctx),
    proxy: new Dict(),
    saltenv: request.saltenv,
    // A managed file's template has none of these variables.
    ...(request.sls !== undefined || request.honourShebang ? slsVariables(request.sls ?? '', request) : {}),
  };
  for (const [name, value] of Object.entries(usual)) variables.set(name, value);
  for (const [name, value] of request.variables ?? []) variables.set(str(name), value);
  return variables;
}

function raise(message: Value): never {
  throw new SaltError(str(message));
}

function createOptsCopies(): WeakMap<Dict, Dict> {
  return new WeakMap();
}

/** Each job gets a copy of the options, since templates can change it. As in Salt, it also holds grains and pillar. */
function visibleOpts({ opts, memo, grains, pillar }: Context): Dict {
  const copies = memo.of(createOptsCopies);
  const copy = copies.get(opts.data) ?? deepCopy(opts.data);
  copies.set(opts.data, copy);
  return copy.set('grains', grains).set('pillar', pillar);
}

export function slsVariables(sls: string, { path, file }: RenderRequest): Record<string, Value> {
  const stem = sls.replaceAll('.', '/');
  const isOwnFile = path === `${stem}.sls` || path === `${stem}/init.sls`;
  const folder = path === undefined ? stem : posix.dirname(path).replace(/^\.$/, '');
  const slspath = isOwnFile || path === undefined || sls === '' ? folder : stem;
  return {
    sls,
    slspath,
    sls_path: slspath.replaceAll('/', '_'),
    slsdotpath: slspath.replaceAll('/', '.'),
    slscolonpath: slspath.replaceAll('/', ':'),
    ...(path === undefined ? {} : { tplpath: file, ...locationVariables(path) }),
  };
}

/** The value of `tplpath`: a copy of the rendered file on this machine, or its name if it has none. */
export async function diskPathOf({ imports, saltenv, path, file }: RenderRequest, ctx: Context): Promise<string> {
  return (path !== undefined && (await (imports ?? ctx.files).cache(saltenv, path))) || file;
}

/** `tplfile`, `tpldir` and `tpldot` for a template at this path. */
export function locationVariables(path: string): Record<string, string> {
  const tpldir = posix.dirname(path);
  return { tplfile: path, tpldir, tpldot: tpldir === '.' ? '' : tpldir.replaceAll('/', '.') };
}

function describe(variables: ReadonlyMap<string, Value>): Dict {
  return new Dict(
    Array.from(variables, ([name, value]) => [name, value instanceof TemplateObject ? value.repr() : value]),
  );
}
