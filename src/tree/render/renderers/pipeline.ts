import { RefusedError, UnavailableError } from '../../../core/errors.js';
import { placeAt, SourceError } from '../../../core/source-error.js';
import { decodeSource } from '../../../core/text.js';
import { entryOf } from '../../../languages/jinja/runtime/native.js';
import type { Output } from '../../../languages/jinja/runtime/output.js';
import { loadYaml, yamlLocator } from '../../../languages/yaml/load.js';
import type { Context } from '../../../plugin/context.js';
import type { Located, Rendered, RenderRequest } from '../../../plugin/render.js';
import { parseJson } from '../../../value/json.js';
import { Dict, truthy, typeName, type Value } from '../../../value/value.js';
import type { CallablePlugin } from '../../extensions/plugin-call.js';
import { PluginTable } from '../../extensions/plugin-table.js';
import { parseGenerated, yamlCacheOf } from '../rendered-data.js';
import { RenderTimer } from '../timing.js';

/** What one renderer hands to the next. */
interface Stage {
  readonly data: Value;
  /** The output is present while `data` is the text that a template rendered. */
  readonly output?: Output;
  readonly locate?: Rendered['locate'];
}

/** `options` is what follows the renderer's name in the pipe. */
type Renderer = (input: Stage, request: RenderRequest, ctx: Context, options: string) => Promise<Stage>;

interface PipeStep {
  readonly name: string;
  readonly renderer: Renderer;
  readonly options: string;
}

const BUILT_IN: Readonly<Record<string, Renderer>> = {
  jinja: async (input, request, ctx, options) => {
    if (options !== '' && options !== '-s') throw new RefusedError(`Unknown renderer option: ${options}`);
    const { renderJinja } = await import('./jinja.js');
    const { output, isMarked } = await renderJinja(textFor('jinja', input, request), request, ctx);
    return request.keepsMark && isMarked ? { data: `\ufeff${output.text}` } : { data: output.text, output };
  },
  yaml: yamlRenderer('yaml'),
  yamlex: yamlRenderer('yamlex'),
  toml: async (input, request) => {
    const { loadToml } = await import('./toml.js');
    return { data: parseGenerated(input.output, () => loadToml(textFor('toml', input, request), request.file)) };
  },
  json: async (input, request) => {
    // Blanks take the shebang's place, so that offsets stay as they were.
    const text = textFor('json', input, request).replace(/^#![^\r\n]*/, (line) => ' '.repeat(line.length));
    const data = text.trim() === '' ? new Dict() : parseGenerated(input.output, () => parseJson(text, request.file));
    return { data, locate: locator(text, input.output, request.file) };
  },
  gpg: async (input, request, ctx) => {
    const { decryptAll } = await import('./gpg.js');
    return { data: await decryptAll(input.data, request.file, ctx), locate: input.locate };
  },
  py: async (input, request, ctx) => {
    const { renderPython } = await import('./python.js');
    return { data: await renderPython(textFor('py', input, request), request, ctx) };
  },
  stateconf: async (input, request, ctx, options) => {
    const { qualify, renderStateconf } = await import('./stateconf.js');
    const [, flags = '', dataRenderer = 'yaml', templateRenderer = 'jinja'] =
      STATECONF_OPTIONS.exec(`${options} `) ?? refuseStateconf();
    const settings = { sls: request.sls ?? '', saltenv: request.saltenv, flags };
    if (flags.includes('p')) return qualify({ locate: () => undefined, ...input }, settings, ctx);
    const render = (source: string, variables: Dict): Promise<Rendered> =>
      renderPipeline(
        {
          ...request,
          source,
          pipe: `${templateRenderer}|${dataRenderer}`,
          honourShebang: false,
          variables: new Dict(request.variables).update(variables),
        },
        ctx,
      );
    return renderStateconf(textFor('stateconf', input, request), settings, render, ctx);
  },
  text: async (input) => input,
};

function yamlRenderer(name: 'yaml' | 'yamlex'): Renderer {
  const yamlex = name === 'yamlex';
  return async (input, request, ctx) => {
    const text = textFor(name, input, request);
    const options = { ordered: true, yamlex, cache: yamlCacheOf(ctx) };
    const data = parseGenerated(input.output, () => loadYaml(text, request.file, options));
    return { data: truthy(data) ? data : new Dict(), locate: locator(text, input.output, request.file, yamlex) };
  };
}

const STATECONF_OPTIONS = /^((?:-[Gosp]+ )*)(?:(\w.*) \. (\w.*))? ?$/;

function refuseStateconf(): never {
  throw new RefusedError('Invalid use of the stateconf renderer. Usage: #!stateconf [-Gosp] [yaml . jinja]');
}

export const RENDERERS: PluginTable<Renderer> = new PluginTable(
  'renderers',
  Object.fromEntries(Object.entries(BUILT_IN).map(([name, renderer]) => [name, async () => renderer])),
  fromPlugin,
);

function fromPlugin(plugin: CallablePlugin): Renderer {
  return async (input, request, ctx, options) => {
    const { renderWithPlugin } = await import('./plugin.js');
    const other = async (name: string, data: Value, given: RenderRequest, inner: Context): Promise<Value> => {
      if (isRuledOut(name, inner)) throw ruledOut(name);
      return (await (await RENDERERS.load(name, inner))({ data }, given, inner, '')).data;
    };
    return { data: await renderWithPlugin(plugin, { data: input.data, options, other }, request, ctx) };
  };
}

/** Runs a file through its renderers, such as `jinja|yaml`. */
export async function renderPipeline(request: RenderRequest, ctx: Context): Promise<Rendered> {
  const { source, file, honourShebang } = request;
  const text = typeof source === 'string' ? source.replace(/^\ufeff/, '') : decodeSource(source, file);
  const shebang = honourShebang ? shebangOf(text) : undefined;
  const refuse = (reason: string, name: string): Error =>
    shebang === undefined ? new RefusedError(reason) : new SourceError(reason, placeAt(file, text, text.indexOf(name)));
  let stage: Stage = { data: text };
  const steps = await parsePipe(shebang ?? request.pipe, request, refuse, ctx);
  const timer = RenderTimer.start(ctx, file, steps.map(({ name }) => name).join('|'));
  try {
    for (const { name, renderer, options } of steps) {
      stage = await renderer(stage, request, ctx, options);
      timer?.step(name);
    }
  } catch (error) {
    timer?.end('Failed to render');
    throw error;
  }
  timer?.end();
  const { data, locate = () => undefined } = stage;
  const restoresCrlf = honourShebang && typeof data === 'string' && text.includes('\r\n') && !data.includes('\r\n');
  return { data: restoresCrlf ? data.replaceAll('\n', '\r\n') : data, locate };
}

/** The pipe that a file's first line names, if it does. */
export function shebangOf(text: string): string | undefined {
  return /^#!(?!\/)([^\r\n]*)/.exec(text)?.[1];
}

/** Each renderer's name, followed by its options. */
export function stepsOf(pipe: string): string[][] {
  // `yaml_jinja` is the old spelling of `jinja|yaml`.
  const modern = pipe.trim().replace(/^(yaml|yamlex|json)_(jinja|mako|wempy)$/, '$2|$1');
  return modern.split('|').map((step) => step.trim().split(/\s+/));
}

async function parsePipe(
  pipe: string,
  { isTemplate }: RenderRequest,
  refuse: (reason: string, name: string) => Error,
  ctx: Context,
): Promise<PipeStep[]> {
  const steps: PipeStep[] = [];
  for (const [name = '', ...words] of stepsOf(pipe)) {
    if (isRuledOut(name, ctx)) {
      // Skipping a file's only engine would write its source in place of the result.
      if (isTemplate) throw ruledOut(name);
      ctx.log.warn(`The renderer "${name}" is disallowed by configuration and will be skipped.`);
      continue;
    }
    try {
      const renderer = (isTemplate && entryOf(BUILT_IN, name)) || (await RENDERERS.load(name, ctx));
      steps.push({ name, renderer, options: words.join(' ') });
    } catch (error) {
      throw error instanceof UnavailableError ? refuse(error.message, name) : error;
    }
  }
  return steps;
}

function isRuledOut(name: string, { opts }: Context): boolean {
  const allowed = opts.get('renderer_whitelist');
  return opts.get('renderer_blacklist').includes(name) || (allowed.length > 0 && !allowed.includes(name));
}

function ruledOut(name: string): Error {
  return new RefusedError(`The renderer '${name}' is ruled out by 'renderer_blacklist' or 'renderer_whitelist'.`);
}

function textFor(renderer: string, { data }: Stage, { file }: RenderRequest): string {
  if (typeof data === 'string') return data;
  throw new RefusedError(
    `The ${renderer} renderer needs text, but in ${file} the one before it gave a ${typeName(data)}.`,
  );
}

/** Nothing is parsed until a place is asked for. */
function locator(text: string, output: Output | undefined, file: string, yamlex = false): Rendered['locate'] {
  let find: ReturnType<typeof yamlLocator> | undefined;
  return (path): Located | undefined => {
    find ??= yamlLocator(text, yamlex);
    const offset = find(path);
    if (offset === undefined) return undefined;
    if (!output) return placeAt(file, text, offset);
    const origin = output.originOf(offset);
    return origin && { ...origin.place, computed: origin.computed, chain: origin.chain };
  };
}
