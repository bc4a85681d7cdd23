import { posix } from 'node:path';
import { ValueError } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import type { Rendered } from '../../../plugin/render.js';
import { str } from '../../../value/repr.js';
import { Dict, deepCopy, dict, type Value } from '../../../value/value.js';

const END_OF_SETTINGS = /#\s*-+\s*end of state config\s*-+/;
const FORWARD_REQUISITES = ['require', 'watch', 'listen', 'onchanges', 'onfail'];
const REQUISITES = [...FORWARD_REQUISITES, 'use'].flatMap((name) => [name, `${name}_in`]);

export interface StateconfRequest {
  readonly sls: string;
  readonly saltenv: string;
  /** Any of `G` (no goal state), `o` (each state requires the one before) and `s` (a start state). */
  readonly flags: string;
}

/** What the job's files have set so far, by full state ID. One file's `extend` overrides another's defaults. */
function createSettings(): { declared: Dict; extended: Dict } {
  return { declared: new Dict(), extended: new Dict() };
}

/**
 * Salt's `stateconf` renderer, which gives an SLS file parameters and IDs of its own. The text above the line
 * `# --- end of state config ---` is rendered first, and its `stateconf.set` states become variables of the whole.
 */
export async function renderStateconf(
  text: string,
  request: StateconfRequest,
  render: (text: string, variables: Dict) => Promise<Rendered>,
  ctx: Context,
): Promise<Rendered> {
  const { sls } = request;
  const variables = dict({ sls_dir: sls.includes('.') ? posix.dirname(sls.replaceAll('.', '/')) : sls || '.' });
  const end = text.search(END_OF_SETTINGS);
  if (end !== -1) qualify(await render(text.slice(0, end), variables), { ...request, flags: 'G' }, ctx);
  for (const [id, settings] of ctx.memo.of(createSettings).declared) {
    variables.set(str(id).startsWith(`${sls}::`) ? str(id).slice(sls.length + 2) : id, settings);
  }
  return qualify(await render(text, variables), request, ctx);
}

/** Adds the generated states and requisites, and turns each `.id` into `sls::id`. */
export function qualify({ data, locate }: Rendered, request: StateconfRequest, ctx: Context): Rendered {
  if (!(data instanceof Dict)) return { data, locate };
  // The data is copied, since YAML's aliases share their lists.
  const high = deepCopy(data);
  resolveFileNames(high, request);
  addOrdering(high, request.flags);
  const originalIds = new Dict();
  const { declared, extended } = ctx.memo.of(createSettings);
  const extensions = high.get('extend');
  if (extensions instanceof Dict) {
    qualifyIds(extensions, request.sls, originalIds);
    collectSettings(extensions, extended, new Dict());
  }
  qualifyIds(high, request.sls, originalIds);
  collectSettings(high, declared, extended);
  return { data: high, locate: (path) => locate(path.map((step) => originalIds.get(step) ?? step)) };
}

interface StateDeclaration {
  readonly id: string;
  readonly module: string;
  readonly args: Value[];
}

/** Whatever is malformed is left for the state compiler to explain. */
function declarations(high: Dict): StateDeclaration[] {
  return [...high].flatMap(([key, written]) => {
    const id = str(key);
    if (['include', 'exclude', 'extend'].includes(id) || id.startsWith('__')) return [];
    const body = typeof written === 'string' ? new Dict([[written, []]]) : written;
    high.set(key, body);
    if (!(body instanceof Dict)) return [];
    return [...body].flatMap(([name, args]) =>
      Array.isArray(args) ? [{ id, module: str(name).replace(/\..*/s, ''), args }] : [],
    );
  });
}

function argument({ args }: StateDeclaration, name: string): Value | undefined {
  return args.find((arg): arg is Dict => arg instanceof Dict && arg.has(name))?.get(name);
}

function listAt(value: Value | undefined): Value[] {
  return Array.isArray(value) ? value : [];
}

function reference({ module, id }: StateDeclaration): Dict {
  return new Dict([[module, id]]);
}

/** Each leading dot goes up one level from `sls`. */
function absolute(relative: string, sls: string): string {
  const name = relative.replace(/^\.+/, '');
  const [levels, parts] = [relative.length - name.length, sls.split('.')];
  if (levels > parts.length) throw new ValueError(`'${relative}' goes above the top level of the tree`);
  return [...parts.slice(0, -levels), name].join('.');
}

function isRelative(name: Value | undefined): name is string {
  return typeof name === 'string' && name.startsWith('.');
}

function resolveFileNames(high: Dict, { sls, saltenv }: StateconfRequest): void {
  const includes = listAt(high.get('include'));
  for (const [at, entry] of includes.entries()) {
    const [environment, name] = (entry instanceof Dict && [...entry][0]) || [saltenv, entry];
    if (isRelative(name)) includes[at] = new Dict([[environment, absolute(name, sls)]]);
  }
  for (const entry of listAt(high.get('exclude')).filter((item) => item instanceof Dict)) {
    const name = entry.get('sls');
    if (isRelative(name)) entry.set('sls', absolute(name, sls));
  }
}

function addOrdering(high: Dict, flags: string): void {
  const generate = (id: string, requisite: string, targets: readonly StateDeclaration[]): void => {
    if (high.has(id)) throw new ValueError(`The state '${id}' cannot be generated, as the file already has that ID.`);
    high.set(id, dict({ 'stateconf.set': [dict({ [requisite]: targets.map(reference) })] }));
  };
  const states = declarations(high);
  if (flags.includes('o')) chain(states);
  if (flags.includes('s') && states.length > 0) generate('.start', 'require_in', states.slice(0, 1));
  if (!flags.includes('G')) generate('.goal', 'require', declarations(high));
}

function chain(states: readonly StateDeclaration[]): void {
  for (const [at, state] of states.entries()) {
    if (argument(state, 'names') !== undefined) {
      throw new ValueError(`'names' in the state '${state.id}' cannot be used with stateconf -o. Use a loop instead.`);
    }
    const [previous, required] = [states[at - 1], argument(state, 'require')];
    if (previous && Array.isArray(required)) required.unshift(reference(previous));
    else if (previous) state.args.push(dict({ require: [reference(previous)] }));
  }
}

function qualifyIds(high: Dict, sls: string, originalIds: Dict): void {
  const qualified = (id: string): string =>
    id.includes('::') ? absolute(id, sls) : absolute(id, `${sls}.`).replace(/\.(?=[^.]*$)/, '::');
  for (const state of declarations(high)) {
    const targets = REQUISITES.flatMap((name) => listAt(argument(state, name))).filter((item) => item instanceof Dict);
    for (const target of targets)
      for (const [module, id] of target) if (isRelative(id)) target.set(module, qualified(id));
    const needsName = isRelative(state.id) && state.module !== 'stateconf' && argument(state, 'name') === undefined;
    if (needsName) state.args.unshift(dict({ name: state.id.slice(1) }));
  }
  for (const [id, body] of [...high]) {
    if (!isRelative(id)) continue;
    if (high.has(qualified(id)))
      throw new ValueError(`The state '${id}' would take the ID '${qualified(id)}', which is in use.`);
    high.delete(id);
    high.set(qualified(id), body);
    originalIds.set(qualified(id), id);
  }
}

function collectSettings(high: Dict, into: Dict, overrides: Dict): void {
  for (const { id, args } of declarations(high).filter(({ module }) => module === 'stateconf')) {
    const layers = [into.get(id), ...args, overrides.get(id)].filter((layer) => layer instanceof Dict);
    into.set(id, deepCopy(new Dict(layers.flatMap((layer) => [...layer]))));
  }
}
