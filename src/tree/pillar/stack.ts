import { existsSync, readFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import { expandGlob } from '../../config/expand-glob.js';
import { isWithin } from '../../core/confine.js';
import { CommandError, ValueError } from '../../core/errors.js';
import { SourceError } from '../../core/source-error.js';
import { decodeSource } from '../../core/text.js';
import { pure } from '../../languages/jinja/runtime/native.js';
import { NativeFunction } from '../../languages/jinja/runtime/objects.js';
import type { Output } from '../../languages/jinja/runtime/output.js';
import { loadYaml } from '../../languages/yaml/load.js';
import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { traverse } from '../../value/lookup.js';
import { str } from '../../value/repr.js';
import { Dict, deepCopy, dict, sequenceOf, type Value } from '../../value/value.js';
import { Roots } from '../fileserver/backends/roots.js';
import { localFileClient } from '../fileserver/local-client.js';
import { parseGenerated } from '../render/rendered-data.js';
import { renderJinja } from '../render/renderers/jinja.js';
import { SaltFunctions } from '../render/salt-object.js';
import { RenderTimer } from '../render/timing.js';
import { bindSettings } from './settings.js';
import { mergeStack } from './stack-merge.js';

const PARAMS = { files: p.rest('The config files'), selectors: p.extra('Config files by the value of `grains:KEY`') };
const REQUESTED = '__env__';

/** PillarStack: each config file is a template that lists YAML templates, which are merged in that order. */
export async function stackPillar(base: Context, settings: Value): Promise<Dict> {
  // These templates get Jinja's own defaults, whatever the config says for others.
  const plainJinja = dict({
    allow_undefined: true,
    jinja_env: new Dict(),
    jinja_trim_blocks: false,
    jinja_lstrip_blocks: false,
  });
  const ctx = base.derive({ opts: base.opts.with(plainJinja) });
  let stack = new Dict();
  for (const config of configFiles(ctx, settings)) {
    const render = rendererFor(ctx, config);
    for (const path of listedFiles(config, (await render(config, dict({ stack }))).text)) {
      const { text, output } = await render(path, dict({ stack, ymlpath: path }));
      const layer = parseGenerated(output, () => loadYaml(text, path)) ?? new Dict();
      if (!(layer instanceof Dict)) throw new CommandError(`${path} does not render to a mapping`);
      try {
        stack = mergeStack(stack, layer);
      } catch (error) {
        throw error instanceof ValueError ? new CommandError(`${path}: ${error.message}`) : error;
      }
    }
  }
  return stack;
}

function configFiles(ctx: Context, settings: Value): string[] {
  const { files, selectors } = bindSettings(PARAMS, settings, ctx);
  const env = ctx.opts.get('pillarenv') ?? ctx.opts.get('saltenv') ?? 'base';
  const selected = [...selectors].flatMap(([selector, choices]) => chosen(ctx, str(selector), choices, env));
  const configs = selected.flatMap((name) => {
    if (!name.includes(REQUESTED)) return [name];
    // The minion chooses the environment, which need not have a stack.
    const path = name.replaceAll(REQUESTED, () => env);
    return !env.split('/').includes('..') && existsSync(path) ? [path] : [];
  });
  return [...files.map(str), ...configs].map((path) => resolve(path));
}

function chosen({ pillar, grains, opts }: Context, selector: string, choices: Value, env: string): string[] {
  const [, source, path] = /^(pillar|grains|opts):(.*)$/.exec(selector) ?? [];
  if (path === undefined || !(choices instanceof Dict)) {
    throw new CommandError(`'${selector}' must start with pillar:, grains: or opts:, and map values to config files`);
  }
  const value = traverse(source === 'opts' ? opts.data : source === 'grains' ? grains : pillar, path) ?? null;
  const files = choices.get(value) ?? (value === env ? choices.get(REQUESTED) : undefined) ?? [];
  return (sequenceOf(files) ?? [files]).map(str);
}

type Render = (path: string, variables: Dict) => Promise<{ readonly text: string; readonly output: Output }>;

/** Renders the templates of one config file, which import from its folder. */
function rendererFor(ctx: Context, config: string): Render {
  const folder = dirname(config);
  const roots = new Roots(ctx.opts.with(dict({ pillar_roots: dict({ base: [folder] }) })), 'pillar_roots');
  const lookUp = pure('data key default? delimiter?', (data, key, fallback = null, delimiter = ':') => {
    const found = traverse(data, key, str(delimiter));
    return found === undefined ? fallback : found;
  });
  const shared = dict({
    __opts__: deepCopy(ctx.opts.data),
    __salt__: new SaltFunctions(ctx),
    __grains__: ctx.grains,
    __stack__: dict({ traverse: new NativeFunction('traverse', lookUp), cfg_path: config }),
    minion_id: ctx.opts.get('id'),
    pillarenv: ctx.opts.value('pillarenv'),
  });
  return async (file, own) => {
    const source = decodeSource(readFileSync(file), file);
    const variables = new Dict(shared).update(own);
    const request = { source, file, path: relative(folder, file), saltenv: 'base', pipe: 'jinja', variables };
    const timer = RenderTimer.start(ctx, file, 'jinja');
    const { output } = await renderJinja(source, { ...request, imports: localFileClient(roots) }, ctx);
    timer?.end();
    // Only Salt's own renderer puts back the last line end.
    return { text: /[\r\n]$/.test(source) ? output.text.slice(0, -1) : output.text, output };
  };
}

/** A config renders to a YAML list, or else to lines. Each is a glob, which need not match. */
function listedFiles(config: string, text: string): string[] {
  const folder = dirname(config);
  const patterns = (yamlList(text)?.map(str) ?? text.split(/\r?\n/)).filter((line) => line.trim() !== '');
  const paths = patterns.flatMap((pattern) => expandGlob(resolve(folder, pattern)));
  const outside = paths.find((path) => !isWithin(folder, path));
  if (outside !== undefined) throw new CommandError(`${config} names ${outside}, which is outside its folder`);
  return paths;
}

function yamlList(text: string): readonly Value[] | undefined {
  try {
    return sequenceOf(loadYaml(text, ''));
  } catch (error) {
    if (error instanceof SourceError) return undefined;
    throw error;
  }
}
