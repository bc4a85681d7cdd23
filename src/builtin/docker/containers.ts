// What can be done to a container, and the functions that do it.
import { CommandError } from '../../core/errors.js';
import type { FunctionSpec, FunctionTable } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { clientSetting, existence } from '../../system/databases/objects.js';
import { fnmatch, isGlob } from '../../value/glob.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy } from '../../value/value.js';
import { containerParams, containerSpec, creationParams } from './container-options.js';
import { change, connect, type Endpoints, networksParam } from './endpoints.js';
import {
  dockerFunction,
  type Engine,
  type EngineRequest,
  filtersOf,
  itemsOf,
  pathOf,
  textAt,
  undefinedIfAbsent,
  valueAt,
} from './engine.js';
import { byId, elapsed, imageId, pullOrFail } from './images.js';
import { section } from './options.js';

const STOP_SECONDS = 10;

type State = 'running' | 'paused' | 'stopped';

export function inspectContainer(engine: Engine, name: string): Promise<Dict> {
  return engine.get(pathOf('containers', name, 'json'));
}

/** The engine also answers to the start of an ID, and a name such as `db` must not find another container by that. */
export async function containerNamed(engine: Engine, name: string): Promise<Dict | undefined> {
  const found = await inspectContainer(engine, name).catch(undefinedIfAbsent);
  return found && (nameOf(found) === name.replace(/^\//, '') || name.length >= 12) ? found : undefined;
}

export function nameOf(container: Dict): string {
  return textAt(container, 'Name').replace(/^\//, '');
}

export function stateOf(container: Dict): State {
  if (truthy(valueAt(container, 'State', 'Paused'))) return 'paused';
  return truthy(valueAt(container, 'State', 'Running')) ? 'running' : 'stopped';
}

/** None says that the container is gone, as one with `auto_remove` is after it stops. */
async function stateNow(engine: Engine, name: string): Promise<State | null> {
  const found = await inspectContainer(engine, name).catch(undefinedIfAbsent);
  return found ? stateOf(found) : null;
}

export async function act(engine: Engine, name: string, action: string, request?: EngineRequest): Promise<Dict> {
  return engine.post(pathOf('containers', name, action), request);
}

const OUTCOMES = {
  start: { wanted: 'running', notWhen: 'paused' },
  restart: { wanted: 'running', notWhen: null },
  unpause: { wanted: 'running', notWhen: 'stopped' },
  pause: { wanted: 'paused', notWhen: 'stopped' },
  stop: { wanted: 'stopped', notWhen: null },
  kill: { wanted: 'stopped', notWhen: null },
} as const;

function unchanged(name: string, state: State, why: string): Dict {
  return dict({ result: false, state: change(state, state), comment: `Container '${name}' ${why}` });
}

export async function changeState(
  engine: Engine,
  name: string,
  action: keyof typeof OUTCOMES,
  seconds?: number,
): Promise<Dict> {
  const { wanted, notWhen } = OUTCOMES[action];
  const old = stateOf(await inspectContainer(engine, name));
  if (old === notWhen) return unchanged(name, old, `is ${old}, cannot ${action}`);
  if (old === wanted && action !== 'restart') return unchanged(name, old, `already ${old}`);
  // The engine waits without limit for a negative time.
  await act(engine, name, action, { query: { t: seconds }, takes: (seconds ?? 0) < 0 ? Infinity : seconds });
  const now = await stateNow(engine, name);
  return dict({ result: (now ?? 'stopped') === wanted, state: change(old, now) });
}

export async function stop(engine: Engine, name: string, timeout: number | null, unpause: boolean): Promise<Dict> {
  const container = await inspectContainer(engine, name);
  const old = stateOf(container);
  if (old === 'paused') {
    if (!unpause) return unchanged(name, old, 'is paused, run with unpause=True to unpause before stopping');
    await act(engine, name, 'unpause');
  }
  const seconds = timeout ?? Number(valueAt(container, 'Config', 'StopTimeout') ?? STOP_SECONDS);
  const result = await changeState(engine, name, 'stop', seconds);
  section(result, 'state').set('old', old);
  return result;
}

interface Removal {
  readonly force?: boolean;
  readonly volumes?: boolean;
  readonly stop?: boolean;
  readonly timeout?: number | null;
}

/** Removes a container, and gives its ID in a list. */
export async function remove(engine: Engine, name: string, how: Removal = {}): Promise<string[]> {
  const container = await inspectContainer(engine, name);
  const id = textAt(container, 'Id');
  if (stateOf(container) !== 'stopped' && !how.force) {
    if (!how.stop) {
      throw new CommandError(`Container '${name}' is running, use force=True to forcibly remove this container`);
    }
    await stop(engine, id, how.timeout ?? null, true);
    if (truthy(valueAt(container, 'HostConfig', 'AutoRemove'))) {
      await act(engine, id, 'wait', { query: { condition: 'removed' } }).catch(undefinedIfAbsent);
      return [id];
    }
  }
  await engine.json('DELETE', pathOf('containers', id), { query: { v: how.volumes, force: how.force } });
  return [id];
}

/** Creates a container that is on these networks, besides the one that `network_mode` gives it. */
export async function create(
  engine: Engine,
  spec: Dict,
  name: string | null,
  networks?: Endpoints | null,
): Promise<Dict> {
  if ((await clientSetting(engine.ctx, 'docker.update_mine')) === 'True') {
    engine.ctx.log.warn("The setting 'docker.update_mine' has no effect. List docker.ps in mine_functions.");
  }
  const mode = textAt(spec, 'HostConfig', 'NetworkMode');
  const first = networks?.get(mode);
  const body = new Dict(spec).set(
    'NetworkingConfig',
    first ? dict({ EndpointsConfig: dict().set(mode, first) }) : null,
  );
  const created = await engine.post('/containers/create', { query: { name }, body });
  const id = textAt(created, 'Id');
  try {
    for (const [network, endpoint] of networks ?? [])
      if (network !== mode) await connect(engine, id, network, endpoint);
  } catch (error) {
    await remove(engine, id, { volumes: true });
    throw error;
  }
  return created.set('Name', name ?? nameOf(await inspectContainer(engine, id)));
}

async function logs(engine: Engine, name: string, query: EngineRequest['query']): Promise<string> {
  const terminal = truthy(valueAt(await inspectContainer(engine, name), 'Config', 'Tty'));
  const bytes = await engine.bytes('GET', pathOf('containers', name, 'logs'), { query });
  if (terminal) return bytes.toString();
  // Each piece of output follows eight bytes, of which the last four are its length.
  const pieces: Buffer[] = [];
  for (let at = 0; at + 8 <= bytes.length; at += 8 + bytes.readUInt32BE(at + 4)) {
    pieces.push(bytes.subarray(at + 8, at + 8 + bytes.readUInt32BE(at + 4)));
  }
  return Buffer.concat(pieces).toString();
}

export const runParams = {
  bg: p.bool('Do not wait for the container to end').default(false),
  replace: p.bool('Remove a container that has this name').default(false),
  force: p.bool('With `replace`, remove it even if it is running').default(false),
  networks: networksParam,
};

/** Creates and starts a container and, unless `bg` is set, gives its output and exit status. */
export async function run(engine: Engine, spec: Dict, name: string | null, a: Args<typeof runParams>): Promise<Dict> {
  const old = name === null ? undefined : await containerNamed(engine, name);
  if (old && stateOf(old) !== 'stopped' && !(a.replace && a.force)) {
    const advice = 'Run with replace=True and force=True to force removal of the existing container.';
    throw new CommandError(`Container '${name}' exists and is running. ${advice}`);
  }
  if (old && !a.replace) {
    throw new CommandError(`Container '${name}' exists. Run with replace=True to remove the existing container`);
  }
  const replaced = old && (await remove(engine, textAt(old, 'Id'), { force: a.force }));
  // The engine would remove the container before its output could be read.
  const removeAfter = !a.bg && truthy(valueAt(spec, 'HostConfig', 'AutoRemove'));
  if (removeAfter) section(spec, 'HostConfig').set('AutoRemove', false);
  const started = performance.now();
  const result = (await create(engine, spec, name, a.networks)).update(dict({ Replaces: replaced }));
  const id = textAt(result, 'Id');
  try {
    await act(engine, id, 'start');
    if (!a.bg) {
      result.set('ExitCode', valueAt(await act(engine, id, 'wait', { takes: Infinity }), 'StatusCode'));
      const output = await logs(engine, id, { stdout: true, stderr: true }).catch((error: unknown) => {
        if (!(error instanceof CommandError)) throw error;
        result.set('Warnings', [...itemsOf(result.get('Warnings')), `Failed to get the logs: ${error.message}`]);
        return '';
      });
      result.set('Logs', output);
    }
  } finally {
    if (removeAfter) await remove(engine, id, { force: true, volumes: true });
  }
  return result.set('Time_Elapsed', elapsed(started));
}

async function specWithImage(engine: Engine, a: { readonly image: string }): Promise<Dict> {
  const spec = await containerSpec(engine, a.image, a);
  if (!(await imageId(engine, a.image))) await pullOrFail(engine, a.image);
  return spec;
}

async function names(engine: Engine, all: boolean): Promise<string[]> {
  const found = (await engine.list('/containers/json', { all })).flatMap((each) => itemsOf(each.get('Names')));
  return found.map((name) => str(name).replace(/^\//, '')).sort();
}

const name = p.str("The container's name or ID");
const all = p.bool('Include stopped containers').default(false);
const imageAndName = { image: p.str('The image'), name: p.str('By default the engine chooses one').optional() };

function stateFunction(summary: string, action: keyof typeof OUTCOMES): FunctionSpec {
  return dockerFunction(summary, { name }, (engine, a) => changeState(engine, a.name, action));
}

export const containerFunctions: FunctionTable = {
  ps: dockerFunction(
    'Describe the running containers, by ID.',
    {
      filters: p.dict("The engine's filters, such as `{label: web}`").optional(),
      all,
      verbose: p.bool('Add what `inspect_container` gives, as `Info`').default(false),
      host: p.bool("Add the minion's network interfaces, under `host`").default(false),
    },
    async (engine, a) => {
      const found = byId(await engine.list('/containers/json', { all: a.all, filters: filtersOf(a.filters) }));
      for (const [id, entry] of a.verbose ? found : []) {
        mappingOf(entry).set('Info', await inspectContainer(engine, str(id)));
      }
      return a.host ? found.set('host', dict({ interfaces: await engine.ctx.call('network.interfaces') })) : found;
    },
  ),
  list_containers: dockerFunction('List the running containers by name.', { all }, (engine, a) => names(engine, a.all)),
  exists: dockerFunction('Say whether a container exists.', { name }, (engine, a) =>
    existence(engine.ctx, inspectContainer(engine, a.name).catch(undefinedIfAbsent)),
  ),
  inspect_container: dockerFunction('Describe a container.', { name }, (engine, a) => inspectContainer(engine, a.name)),
  state: dockerFunction('Say whether a container is running, paused or stopped.', { name }, async (engine, a) =>
    stateOf(await inspectContainer(engine, a.name)),
  ),
  pid: dockerFunction("Give the ID of a container's first process.", { name }, async (engine, a) =>
    valueAt(await inspectContainer(engine, a.name), 'State', 'Pid'),
  ),
  port: dockerFunction(
    "Give a container's published ports.",
    { name: p.str('The container, or a glob'), private_port: p.str('Only this port, such as `53/udp`').optional() },
    async (engine, a) => {
      const wanted = (port: string): boolean => [null, port, port.split('/')[0]].includes(a.private_port);
      const portsOf = async (container: string): Promise<Dict> => {
        const ports = mappingOf(valueAt(await inspectContainer(engine, container), 'NetworkSettings', 'Ports'));
        return new Dict([...ports].filter(([port]) => wanted(str(port))));
      };
      if (!isGlob(a.name)) return portsOf(a.name);
      const result = new Dict();
      for (const each of await names(engine, true)) if (fnmatch(each, a.name)) result.set(each, await portsOf(each));
      return result;
    },
  ),
  logs: dockerFunction(
    "Give a container's output.",
    {
      name,
      stdout: p.bool('Include standard output').default(true),
      stderr: p.bool('Include standard error').default(true),
      timestamps: p.bool('Start each line with its time').default(false),
      tail: p.str('How many of the last lines to give').default('all'),
      since: p.int('The earliest time, in seconds since 1970').optional(),
      until: p.int('The latest time').optional(),
      follow: p.unsupported('A job gives one result.', false),
    },
    (engine, { name: container, follow: _, ...query }) => logs(engine, container, query),
  ),
  create: dockerFunction(
    'Create a container, after pulling its image if need be.',
    { ...imageAndName, start: p.bool('Start it too').default(false), ...creationParams, ...containerParams },
    async (engine, a) => {
      const spec = await specWithImage(engine, a);
      const started = performance.now();
      const result = (await create(engine, spec, a.name)).set('Time_Elapsed', elapsed(started));
      if (a.start) await act(engine, textAt(result, 'Id'), 'start');
      return a.start ? result.set('Started', true) : result;
    },
  ),
  run_container: dockerFunction(
    'Create and start a container, and give its output and exit status.',
    { ...imageAndName, ...creationParams, ...runParams, ...containerParams },
    async (engine, a) => run(engine, await specWithImage(engine, a), a.name, a),
  ),
  start: stateFunction('Start a container.', 'start'),
  kill: stateFunction('Kill a container.', 'kill'),
  pause: stateFunction("Freeze a container's processes.", 'pause'),
  unpause: stateFunction('Let a paused container go on.', 'unpause'),
  stop: dockerFunction(
    'Stop a container.',
    {
      name,
      timeout: p.int("Seconds before it is killed; by default the container's `stop_timeout`, or 10").optional(),
      unpause: p.bool('Stop it even if it is paused').default(false),
    },
    (engine, a) => stop(engine, a.name, a.timeout, a.unpause),
  ),
  restart: dockerFunction(
    'Stop a container and start it again.',
    { name, timeout: p.int('Seconds before it is killed').default(STOP_SECONDS) },
    async (engine, a) => {
      const result = await changeState(engine, a.name, 'restart', a.timeout);
      return result.get('result') ? result.set('restarted', true) : result;
    },
  ),
  signal: dockerFunction(
    'Send a signal to a container.',
    { name, signal: p.str('Its name or number') },
    async (engine, a) => Boolean(await act(engine, a.name, 'kill', { query: { signal: a.signal } })),
  ),
  rename: dockerFunction('Rename a container.', { name, new_name: p.str('The new name') }, async (engine, a) =>
    Boolean(await act(engine, a.name, 'rename', { query: { name: a.new_name } })),
  ),
  rm: dockerFunction(
    'Remove a container.',
    {
      name,
      force: p.bool('Kill it if it is running').default(false),
      volumes: p.bool('Remove its unnamed volumes too').default(false),
      stop: p.bool('Stop it if it is running').default(false),
      timeout: p.int('With `stop`, seconds before it is killed').optional(),
    },
    (engine, a) => remove(engine, a.name, a),
  ),
};
