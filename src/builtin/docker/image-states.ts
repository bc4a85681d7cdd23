import { ArgumentError } from '../../core/errors.js';
import { redactUrl } from '../../core/redact.js';
import { bind } from '../../plugin/bind.js';
import type { Context } from '../../plugin/context.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { explained } from '../../plugin/perform.js';
import {
  defineState,
  failed,
  type Plan,
  pending,
  type StateSite,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { planObject } from '../../system/databases/objects.js';
import { Dict, dict, truthy } from '../../value/value.js';
import { clientTimeout, Engine, itemsOf, textAt } from './engine.js';
import { build, buildParams, imageId, insecureRegistry, load, namesOfImage, pull, removeImages } from './images.js';
import { mapping } from './options.js';

const NO_SLS = 'It runs Salt inside the image. Build from a Dockerfile.';

const params = {
  name: p.str('The image'),
  tag: p.str('Its tag, which `build` and `load` need').optional(),
  build: p.str('A folder or URL to build it from').optional(),
  load: p.str('An archive to load it from').optional(),
  force: p.bool('Pull, build or load it even if it is present').default(false),
  insecure_registry: insecureRegistry,
  client_timeout: clientTimeout,
  dockerfile: buildParams.dockerfile,
  sls: p.unsupported(NO_SLS),
  base: p.unsupported(NO_SLS, 'opensuse/python'),
  pillarenv: p.unsupported(NO_SLS),
  pillar: p.unsupported(NO_SLS),
  kwargs: new Param('More arguments for `docker.build`, such as `buildargs`', 'mapping', mapping).optional(),
};

interface Source {
  readonly done: string;
  readonly doing: string;
  readonly fetch: () => Promise<Dict>;
}

function sourceOf(engine: Engine, a: Args<typeof params>, image: string, site: StateSite): Source {
  const { name: repository, tag, build: folder, load: path } = a;
  if (folder !== null && path !== null) throw new ArgumentError("Only one of 'build', 'load', or 'sls' is permitted.");
  if ((folder ?? path) !== null && !tag) {
    throw new ArgumentError("The 'tag' argument is required if any one of 'build', 'load', or 'sls' is used.");
  }
  if (folder !== null) {
    const kwargs = new Dict(a.kwargs ?? []).update(dict({ path: folder, repository, tag, dockerfile: a.dockerfile }));
    const args = bind(buildParams, { args: [], kwargs }, { warn: site.warn });
    return { done: 'built', doing: `building ${redactUrl(folder)} as ${image}`, fetch: () => build(engine, args) };
  }
  if (path === null) return { done: 'pulled', doing: `pulling ${image}`, fetch: () => pull(engine, image) };
  const fetch = (): Promise<Dict> => load(engine, { path, repository, tag }, site.saltenv);
  return { done: 'loaded', doing: `loading ${redactUrl(path)} as ${image}`, fetch };
}

function planPresent(a: Args<typeof params>, ctx: Context, site: StateSite): Promise<Plan> {
  const engine = new Engine(ctx, a.client_timeout);
  const image = a.tag ? `${a.name}:${a.tag}` : a.name;
  const { done, doing, fetch } = sourceOf(engine, a, image, site);
  return planObject(site, imageId(engine, image), (old) => {
    if (old && !a.force) return settled(`Image ${image} already present`);
    return pending(`Image ${image} will be ${done}`, new Dict(), async () => {
      const changes = await explained(`Encountered error ${doing}: `, fetch());
      const now = await imageId(engine, image);
      if (!now)
        return failed(`Image '${image}' is missing after it was ${done}. ${textAt(changes, 'Warning')}`, changes);
      if (now !== old) return succeeded(`Image '${image}' was ${done}`, changes);
      return succeeded(`Image '${done === 'pulled' ? image : a.name}' was ${done}, but there were no changes`);
    });
  });
}

export const states: StateTable = {
  present: defineState({
    summary:
      'Make sure that an image is present, by pulling, building or loading it. A watched change does that again.',
    params,
    toleratesUnknown: true,
    plan: planPresent,
    planWatch: (a, ctx, site) => planPresent({ ...a, force: true }, ctx, site),
  }),
  absent: defineState({
    summary: 'Make sure that images are not present.',
    params: {
      name: params.name,
      images: p.strings('Several images, in place of `name`').optional(),
      force: p.bool('Remove one that has several names, or that a stopped container uses').default(false),
    },
    plan: (a, ctx, site) => {
      const [engine, targets] = [new Engine(ctx), a.images ?? [a.name]];
      return planObject(site, Promise.all(targets.map((target) => namesOfImage(engine, target))), (found = []) => {
        const due = found.flatMap((names) => (names ? names.slice(0, 1) : []));
        if (due.length === 0) {
          return settled(
            targets.length === 1 ? `Image ${a.name} is not present` : 'All specified images are not present',
          );
        }
        const comment = (one: string, many: string): string =>
          due.length === 1
            ? `Image ${due[0]} ${one} removed`
            : `The following images ${many} removed: ${due.join(', ')}`;
        return pending(comment('will be', 'will be'), new Dict(), async () => {
          const result = await removeImages(engine, due, a.force);
          if (!result.has('Errors')) return succeeded(comment('was', 'were'), result);
          const errors = `The following errors were encountered: ${itemsOf(result.get('Errors')).join('; ')}`;
          return truthy(result.get('Layers')) || truthy(result.get('Tags'))
            ? failed(`Some of the specified images were not removed. ${errors}`, result)
            : failed(`None of the specified images were removed. ${errors}`);
        });
      });
    },
  }),
};
