// What can be done to an image, and the functions that do it.

import { createReadStream, existsSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { redactUrl } from '../../core/redact.js';
import { type FunctionTable, Outcome } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { explained, mappingOf } from '../../plugin/perform.js';
import { cacheSource } from '../../tree/fileserver/fetch.js';
import { str } from '../../value/repr.js';
import { localFields, strftime } from '../../value/strftime.js';
import { Dict, dict, Float, type Value } from '../../value/value.js';
import { allRegistryAuth, proxyVariables, registryAuth } from './client-config.js';
import {
  clientTimeout,
  dockerFunction,
  type Engine,
  EngineError,
  itemsOf,
  pathOf,
  textAt,
  undefinedIfAbsent,
  valueAt,
} from './engine.js';
import { section, textPairs } from './options.js';
import { textWithoutSecrets } from './secrets.js';

export function elapsed(started: number): Float {
  return new Float((performance.now() - started) / 1000);
}

/** Salt's form of a list of containers or images. */
export function byId(listed: readonly Dict[]): Dict {
  return new Dict(
    listed.map((item) => {
      const created = Number(item.get('Created'));
      const entry = new Dict([...item].filter(([key]) => key !== 'Id' && key !== 'Created'));
      const local = strftime(localFields(new Date(created * 1000)), '%Y-%m-%d %H:%M:%S %Z');
      return [textAt(item, 'Id'), entry.update(dict({ Time_Created_Epoch: created, Time_Created_Local: local }))];
    }),
  );
}

function withReadableSizes(image: Dict): Dict {
  for (const key of ['Size', 'VirtualSize'].filter((each) => image.has(each))) {
    const size = Number(image.get(key));
    const power = size < 1024 ? 0 : Math.floor(Math.log2(size) / 10);
    const scaled = `${(size / 1024 ** power).toFixed(1)} ${' KMGTP'[power]}iB`;
    image.set(`${key}_Human`, power === 0 ? `${size} bytes` : scaled);
  }
  return image;
}

export async function inspectImage(engine: Engine, name: string): Promise<Dict> {
  return withReadableSizes(await engine.get(pathOf('images', name, 'json')));
}

export async function imageId(engine: Engine, name: string): Promise<string | false> {
  return textAt(await inspectImage(engine, name).catch(undefinedIfAbsent), 'Id') || false;
}

function tagsOf(image: Value): string[] {
  return itemsOf(valueAt(image, 'RepoTags'))
    .map(str)
    .filter((tag) => tag !== '<none>:<none>');
}

/** An image's tags, or its ID if it has none. */
export async function namesOfImage(engine: Engine, name: string): Promise<string[] | false> {
  const image = await inspectImage(engine, name).catch(undefinedIfAbsent);
  if (!image) return false;
  return tagsOf(image).length > 0 ? tagsOf(image) : [textAt(image, 'Id')];
}

async function listImages(engine: Engine, all: boolean): Promise<Dict> {
  const listed = (await engine.list('/images/json', { all })).filter((image) => all || tagsOf(image).length > 0);
  return byId(listed.map(withReadableSizes));
}

function allTags(images: Dict): string[] {
  return [...images.values()].flatMap(tagsOf).sort();
}

function errorsIn(events: readonly Dict[]): string[] {
  return events.map((event) => textWithoutSecrets(textAt(event, 'errorDetail', 'message'))).filter(Boolean);
}

/** Salt's list for each status of a layer. */
const LAYER_LISTS: ReadonlyMap<string, string> = new Map([
  ['Already exists', 'Already_Pulled'],
  ['Pull complete', 'Pulled'],
  ['Layer already exists', 'Already_Pushed'],
  ['Pushed', 'Pushed'],
]);

/** What the lines of progress say of layers. */
function summarise(events: readonly Dict[], started: number): Dict {
  const result = dict({ Time_Elapsed: elapsed(started) });
  for (const event of events) {
    const status = textAt(event, 'status');
    const list = LAYER_LISTS.get(status);
    if (list) section(result, 'Layers').set(list, [...itemsOf(valueAt(result, 'Layers', list)), textAt(event, 'id')]);
    else if (status.startsWith('Status: ')) result.set('Status', status.slice('Status: '.length));
  }
  return result;
}

/** The name has its tag or digest after the last `:` or `@`, unless that belongs to the registry's port. */
function splitTag(image: string): [repository: string, tag: string | undefined] {
  const [, repository = image, tag] = /^(.*)@(.*)$/.exec(image) ?? /^(.*):([^/]*)$/.exec(image) ?? [];
  return [repository, tag];
}

async function transfer(engine: Engine, direction: 'pull' | 'push', image: string, verbose = false): Promise<Dict> {
  const started = performance.now();
  const [repository, tag] = splitTag(image);
  const headers = { 'x-registry-auth': await registryAuth(engine.ctx, image) };
  // With no tag the engine would pull every one.
  const events = await (direction === 'pull'
    ? engine.events('/images/create', { query: { fromImage: repository, tag: tag ?? 'latest' }, headers })
    : engine.events(pathOf('images', repository, 'push'), { query: { tag }, headers }));
  return withErrors(summarise(events, started), errorsIn(events)).update(verbose ? dict({ API_Response: events }) : []);
}

function withErrors(result: Dict, errors: string[]): Dict {
  return result.update(errors.length > 0 ? dict({ retcode: 1, Errors: errors }) : dict({ retcode: 0 }));
}

/** The job's exit status is the `retcode` of the result. */
export function withRetcode(result: Dict): Outcome {
  return new Outcome(result, Number(result.get('retcode')));
}

export async function pull(engine: Engine, image: string): Promise<Dict> {
  const result = await transfer(engine, 'pull', image);
  if (result.has('Errors')) throw new CommandError(itemsOf(result.get('Errors')).join('; '));
  return result;
}

export function pullOrFail(engine: Engine, image: string): Promise<Dict> {
  return explained(`Failed to pull ${image}: `, pull(engine, image));
}

const apiResponse = p.bool("Add the engine's lines of progress").default(false);

export const buildParams = {
  path: p.str('The folder that holds the Dockerfile, or the URL of a git repository or archive'),
  repository: p.str('The name to give the image').optional(),
  tag: p.str('Its tag').optional(),
  cache: p.bool('Use the layers of earlier builds').default(true),
  rm: p.bool('Remove the containers that the build makes').default(true),
  api_response: apiResponse,
  fileobj: p.unsupported('It takes a Python object.'),
  dockerfile: p.str('The Dockerfile, within the folder').optional(),
  buildargs: p.dict('Values for its `ARG` lines').optional(),
};

export async function build(engine: Engine, a: Args<typeof buildParams>): Promise<Dict> {
  if (a.tag && !a.repository) throw new ArgumentError('If tagging, both a repository and tag are required');
  const remote = /^(https?:\/\/|git:\/\/|git@|github\.com\/)/.test(a.path) ? a.path : undefined;
  const dockerfile = a.dockerfile && (remote ? a.dockerfile : relative(a.path, resolve(a.path, a.dockerfile)));
  if (dockerfile?.startsWith('../')) throw new ArgumentError(`The argument 'dockerfile' must be within ${a.path}.`);
  if (!remote && !existsSync(a.path)) throw new CommandError(`The folder ${a.path} does not exist`);
  const started = performance.now();
  const buildargs = new Dict(await proxyVariables(engine)).update(textPairs(a.buildargs));
  const t = a.repository && `${a.repository}:${a.tag ?? 'latest'}`;
  const { buildContext } = await import('./build-context.js');
  const events = await engine.events('/build', {
    query: { t, remote, dockerfile, buildargs, nocache: !a.cache, rm: a.rm },
    headers: { 'x-registry-config': await allRegistryAuth(engine.ctx) },
    body: remote ? undefined : buildContext(a.path, dockerfile ?? 'Dockerfile'),
  });
  const printed = (pattern: RegExp): string[] =>
    events.flatMap((event) => pattern.exec(textAt(event, 'stream'))?.[1] ?? []);
  const id = printed(/^Successfully built (\w+)/).at(-1);
  const errors = errorsIn(events);
  if (id === undefined || errors.length > 0) {
    throw new CommandError(`Build failed for ${redactUrl(a.path)}. Error(s) follow:\n\n${errors.join('\n\n')}`);
  }
  return summarise(events, started).update(
    dict({
      Id: id,
      Image: await namesOfImage(engine, id),
      Intermediate_Containers: a.rm ? undefined : printed(/Running in (\w+)/),
      API_Response: a.api_response ? events : undefined,
    }),
  );
}

async function tagImage(engine: Engine, name: string, repo: string, tag: string): Promise<boolean> {
  return Boolean(await engine.post(pathOf('images', name, 'tag'), { query: { repo, tag } }));
}

/** Loads an archive of `docker save`. A tag goes to the one image that the archive holds. */
export async function load(
  engine: Engine,
  { path, repository, tag }: { path: string; repository: string | null; tag: string | null },
  saltenv: string,
): Promise<Dict> {
  if (!repository !== !tag) throw new ArgumentError('If tagging, both a repository and tag are required');
  const local = await cacheSource(engine.ctx, path, saltenv);
  if (!local) throw new CommandError(`Source file ${redactUrl(path)} does not exist`);
  const [before, started] = [await listImages(engine, true), performance.now()];
  const events = await engine.events('/images/load', { query: { quiet: true }, body: createReadStream(local) });
  const [errors, shown] = [errorsIn(events), redactUrl(path)];
  if (errors.length > 0) throw new CommandError(`Failed to load image(s) from ${shown}: ${errors.join('; ')}`);
  const added = [...(await listImages(engine, true)).keys()].filter((id) => !before.has(id));
  const result = dict({ Time_Elapsed: elapsed(started), Path: shown, Layers: added.map((id) => str(id).slice(0, 12)) });
  if (!repository || !tag) return result;
  const names = events.flatMap((event) => /^Loaded image(?: ID)?: (\S+)/.exec(textAt(event, 'stream'))?.[1] ?? []);
  const [id, ...others] = new Set(await Promise.all(names.map((name) => imageId(engine, name))));
  if (!id || others.length > 0)
    return result.set('Warning', 'The archive does not hold just one image, so none was tagged');
  await tagImage(engine, id, repository, tag);
  return result.set('Image', `${repository}:${tag}`);
}

/** Removes each image with all its tags. The engine refuses one that has several names, unless it is forced. */
export async function removeImages(
  engine: Engine,
  names: readonly string[],
  force: boolean,
  prune = true,
): Promise<Dict> {
  const before = await listImages(engine, true);
  const ids = await Promise.all(names.map(async (name) => textAt(await inspectImage(engine, name), 'Id')));
  const errors: string[] = [];
  for (const id of new Set(ids)) {
    await engine.json('DELETE', pathOf('images', id), { query: { force, noprune: !prune } }).catch((error: unknown) => {
      if (!(error instanceof EngineError)) throw error;
      if (error.status !== 404) errors.push(error.reason);
    });
  }
  const after = await listImages(engine, true);
  const [layers, left] = [[...before.keys()].filter((id) => !after.has(id)), new Set(allTags(after))];
  return withErrors(dict({ Layers: layers, Tags: allTags(before).filter((tag) => !left.has(tag)) }), errors);
}

const name = p.str("The image's name or ID");

export const insecureRegistry = p.unsupported("List the registry in the engine's `insecure-registries`.", false);

const transferParams = {
  image: p.str('The image, perhaps with a tag'),
  insecure_registry: insecureRegistry,
  api_response: apiResponse,
  client_timeout: clientTimeout,
};

export const imageFunctions: FunctionTable = {
  images: dockerFunction(
    'Describe the images that have tags, by ID.',
    {
      verbose: p.bool('Add what `inspect_image` gives, as `Info`').default(false),
      all: p.bool('Include those without tags').default(false),
    },
    async (engine, a) => {
      const found = await listImages(engine, a.all);
      for (const [id, entry] of a.verbose ? found : [])
        mappingOf(entry).set('Info', await inspectImage(engine, str(id)));
      return found;
    },
  ),
  list_tags: dockerFunction('List the tags of all images.', {}, async (engine) =>
    allTags(await listImages(engine, false)),
  ),
  inspect_image: dockerFunction('Describe an image.', { name }, (engine, a) => inspectImage(engine, a.name)),
  resolve_image_id: dockerFunction("Give an image's ID, or False.", { name }, (engine, a) => imageId(engine, a.name)),
  resolve_tag: dockerFunction(
    "Give an image's first tag, or its ID if it has none, or False.",
    { name, all: p.bool('Give a list of all its tags').default(false) },
    async (engine, a) => {
      const names = await namesOfImage(engine, a.name);
      return names && !a.all ? (names[0] ?? false) : names;
    },
  ),
  pull: dockerFunction('Fetch an image from its registry.', transferParams, async (engine, a) =>
    withRetcode(await transfer(engine, 'pull', a.image, a.api_response)),
  ),
  push: dockerFunction('Send an image to its registry.', transferParams, async (engine, a) =>
    withRetcode(await transfer(engine, 'push', a.image, a.api_response)),
  ),
  build: dockerFunction('Build an image from a Dockerfile.', buildParams, build),
  load: dockerFunction(
    'Load the images of an archive that `docker save` wrote.',
    { path: p.str('Its path, or a `salt://` or HTTP URL'), repository: buildParams.repository, tag: buildParams.tag },
    (engine, a) => load(engine, a, 'base'),
  ),
  tag: dockerFunction(
    'Give an image another name.',
    {
      name,
      repository: p.str('The new name'),
      tag: p.str('Its tag').default('latest'),
      force: p.bool('The engine always moves a tag that exists').default(false),
    },
    (engine, a) => tagImage(engine, a.name, a.repository, a.tag),
  ),
  rmi: dockerFunction(
    'Remove images.',
    {
      names: p.rest('Their names or IDs'),
      force: p.bool('Remove one that has several names, or that a stopped container uses').default(false),
      prune: p.bool('Remove their parents that have no tags').default(true),
    },
    async (engine, a) => withRetcode(await removeImages(engine, a.names.map(str), a.force, a.prune)),
  ),
};
