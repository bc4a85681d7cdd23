import { readFileSync, rmSync } from 'node:fs';
import { posix } from 'node:path';
import { isExplained, messageOf } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { Chunk } from '../../tree/state/chunk.js';
import { GLOBAL_ARGUMENTS } from '../../tree/state/keywords.js';
import { str } from '../../value/repr.js';
import { Dict, deepCopy, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import type { Rendering } from './differences.js';
import { lookupsOf } from './lookups.js';

/** A template that a state renders only when it is applied. */
export interface FileTemplate {
  readonly chunk: Chunk;
  /** The state's argument that has it, or for a folder its URL. */
  readonly argument: string;
  /** The arguments for `file.get_managed` or, with `contents`, for `file.apply_template_on_contents`. */
  readonly call: Dict;
}

/** These states render a file or text under `template`. Of the others, `cmd.run` renders only its command. */
const RENDERS_FILE = /^(?:file\.|cmd\.(?:wait_)?script$|cron\.file$|debconf\.set_file$)/;

export function hasTemplate({ args, module, fun }: Chunk): boolean {
  const texts = ['source', 'sources', 'contents', 'contents_pillar', 'contents_grains'];
  const hasText = module !== 'file' || texts.some((key) => truthy(args.get(key)));
  return RENDERS_FILE.test(`${module}.${fun}`) && truthy(args.get('template')) && hasText;
}

/** Lists a state's templates that are inline, in the state tree or on this machine. */
export async function templatesOf(chunk: Chunk, ctx: Context): Promise<FileTemplate[]> {
  const { args, module, fun, name } = chunk;
  const given = (key: string): Value => args.get(key) ?? null;
  const listed = (key: string): string[] => (sequenceOf(given(key)) ?? [given(key)]).filter(truthy).map(str);
  if (!hasTemplate(chunk)) return [];
  const saltenv = str(args.get('saltenv') ?? chunk.saltenv ?? 'base');
  const common = dict({ template: given('template'), context: given('context'), defaults: given('defaults'), saltenv });
  const looked = lookupsOf(chunk).map(({ read }) => read(ctx));
  const lines = [...listed('contents'), ...looked.flatMap((value) => (sequenceOf(value) ?? [value]).map(str))];
  if (lines.length > 0) return [{ chunk, argument: 'contents', call: common.set('contents', lines.join('\n')) }];
  const params = (await ctx.catalog.states.find(`${module}.${fun}`))?.params ?? {};
  const variables = [...args.values].filter(
    ([key]) => !Object.hasOwn(params, str(key)) && !GLOBAL_ARGUMENTS.has(str(key)),
  );
  const access = { user: given('user'), group: given('group'), mode: null, attrs: null };
  const template = (argument: string, path: Value, source: string): FileTemplate => {
    const own = dict({ name: path, source, source_hash: '', source_hash_name: null, ...access });
    return { chunk, argument, call: new Dict(variables).update(common).update(own) };
  };
  const written = [...listed('source'), ...listed('sources')];
  // A script's name may be followed by its arguments.
  const urls = written.length > 0 ? written : str(name).split(' ', 1);
  const sources = urls.filter((url) => /^(?:salt:\/\/|file:\/\/|\/)/.test(url));
  if (fun !== 'recurse') return sources.map((source) => template('source', name, source));
  const found: FileTemplate[] = [];
  for (const source of sources) {
    const [, folder = '', env = saltenv] = /^salt:\/\/([^?]*?)\/?(?:\?saltenv=(.*))?$/.exec(source) ?? [];
    for (const path of await ctx.files.files(env, `${folder}/`)) {
      const url = `salt://${path}${env === saltenv ? '' : `?saltenv=${env}`}`;
      found.push(template(url, posix.join(str(name), posix.relative(folder, path)), url));
    }
  }
  return found;
}

export async function renderTemplate({ call }: FileTemplate, ctx: Context): Promise<Rendering> {
  try {
    if (call.has('contents'))
      return { text: str(await ctx.call('file.apply_template_on_contents', [], deepCopy(call))) };
    const [copy, , error] = (sequenceOf(await ctx.call('file.get_managed', [], deepCopy(call))) ?? []).map(str);
    if (!copy) return { error: error ?? '' };
    const text = readFileSync(copy);
    rmSync(copy);
    return { text };
  } catch (error) {
    if (!isExplained(error)) throw error;
    return { error: messageOf(error) };
  }
}
