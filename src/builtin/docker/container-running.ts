// docker_container.running
import { CommandError } from '../../core/errors.js';
import { type Args, p } from '../../plugin/params.js';
import { explained, mappingOf, whyFailed } from '../../plugin/perform.js';
import {
  defineState,
  type Plan,
  pending,
  type Report,
  type StateSite,
  type StateSpec,
  settled,
} from '../../plugin/state.js';
import { planObject, Unreachable } from '../../system/databases/objects.js';
import { equal, includes } from '../../value/compare.js';
import { repr, str } from '../../value/repr.js';
import { Dict, deepCopy, dict, truthy, type Value } from '../../value/value.js';
import { containerParams, containerSpec, creationParams } from './container-options.js';
import { act, changeState, containerNamed, create, inspectContainer, nameOf, remove, stateOf } from './containers.js';
import {
  change,
  connect,
  disconnect,
  type Endpoints,
  endpointChanges,
  endpointsOf,
  fillAddresses,
  networksParam,
} from './endpoints.js';
import { Engine, itemsOf, textAt, valueAt } from './engine.js';
import { imageId, pullOrFail } from './images.js';
import { section } from './options.js';
import { withoutSecrets } from './secrets.js';

const params = {
  name: p.str("The container's name"),
  image: p.str('The image, which is pulled if it is missing'),
  force: p.bool('Replace the container even if it is as described').default(false),
  watch_action: p.str('What a watched change does: `force` replaces it, and a signal is sent to it').default('force'),
  start: p.bool('Start a container that exists and is stopped').default(true),
  shutdown_timeout: p.int('Seconds before a container that is being replaced is killed').optional(),
  networks: networksParam,
  ...creationParams,
  ...containerParams,
};

/** The arguments, with the signal that a watched change asks for. */
type Wanted = Args<typeof params> & { readonly signal?: string };

function sentences(comments: readonly string[]): string {
  return comments.join('. ') + (comments.length > 1 ? '.' : '');
}

/** A field of an inspected container, without its order or the container's own name where those do not matter. */
function comparable(container: Dict, part: string, field: string): Value {
  const value = valueAt(container, part, field);
  if (!Array.isArray(value) || !['Env', 'Links', 'Ulimits'].includes(field)) return value;
  const list = field === 'Links' ? value.map((link) => str(link).replace(`:/${nameOf(container)}/`, ':/')) : [...value];
  return list.sort((a, b) => (repr(a) < repr(b) ? -1 : 1));
}

function configChanges(current: Dict, model: Dict, spec: Dict): Dict {
  // The caller compares the images by ID, and the engine chooses the other two unless they are given.
  const ignored = ['Image', ...['Hostname', 'MacAddress'].filter((field) => !spec.has(field))];
  const changes = new Dict();
  for (const part of ['Config', 'HostConfig']) {
    const fields = [current, model].flatMap((container) => Array.from(mappingOf(container.get(part)).keys(), str));
    for (const field of new Set(fields)) {
      const [old, now] = [comparable(current, part, field), comparable(model, part, field)];
      const bothEmpty = (old === null || now === null) && !truthy(old) && !truthy(now);
      if (ignored.includes(field) || bothEmpty || equal(old, now)) continue;
      section(changes, part).set(field, change(withoutSecrets(old), withoutSecrets(now)));
    }
  }
  return changes;
}

/**
 * How the engine would describe a container made from the spec. Only it knows its defaults and the limits that the
 * kernel lacks, so a container is created for a moment and never started.
 */
async function modelOf(engine: Engine, spec: Dict, current: Dict): Promise<Dict> {
  const [trial, binds] = [deepCopy(spec), valueAt(spec, 'HostConfig', 'Binds')];
  // A new bind could create a named volume, which would outlive a dry run.
  const known = itemsOf(binds).filter((bind) => includes(itemsOf(valueAt(current, 'HostConfig', 'Binds')), bind));
  section(trial, 'HostConfig').set('Binds', known);
  const id = textAt(await create(engine, trial, null), 'Id');
  try {
    const model = await inspectContainer(engine, id);
    section(model, 'HostConfig').set('Binds', binds);
    return model;
  } finally {
    await remove(engine, id, { volumes: true });
  }
}

/** One application of the state. It gathers what has been done, so that a failure part-way still reports that. */
class Convergence {
  readonly #comments: string[] = [];
  readonly #changes = new Dict();

  constructor(
    private readonly engine: Engine,
    private readonly wanted: Wanted,
    private readonly spec: Dict,
    private readonly current: Dict | undefined,
  ) {}

  /** `image` is the ID of the wanted image, or False if it has yet to be pulled. */
  async plan(image: string | false): Promise<Plan> {
    const { current, wanted } = this;
    const oldImage = current?.get('Image') ?? null;
    if (current && !wanted.force && oldImage === image) return this.#planExisting(current);
    const changes = dict(wanted.force ? { forced_update: true } : { image: change(oldImage, image) });
    return pending(`Container '${wanted.name}' would be ${current ? 'replaced' : 'created'}`, changes, () =>
      this.#apply(async () => {
        await this.#startIfDue(await this.#replace(), !current);
        if (!current || oldImage === image) return;
        this.#comments.push('Container has a new image');
        this.#changes.set('image', change(oldImage, image));
      }),
    );
  }

  async #planExisting(current: Dict): Promise<Plan> {
    const { name, signal, start, networks } = this.wanted;
    const model = await modelOf(this.engine, this.spec, current);
    const config = configChanges(current, model, this.spec);
    const endpoints = networks ?? endpointsOf(model);
    const moves = endpointChanges(endpointsOf(current), endpoints, textAt(current, 'Config', 'Hostname'));
    const same = `Container '${name}' is already configured as specified`;
    const [replaces, starts] = [config.size > 0, start && stateOf(current) !== 'running'];
    const signals = signal !== undefined && stateOf(current) === 'running';
    if (!replaces && !starts && !signals && moves.size === 0) return settled(same);
    const unreplaced = signals ? `Signal ${signal} would be sent to container` : same;
    const would = [
      replaces ? `Container '${name}' would be replaced` : unreplaced,
      ...(moves.size > 0 ? ['Network configuration would be updated'] : []),
      ...(starts ? ['Container would be started'] : []),
    ];
    const container = new Dict(config).update(moves.size > 0 ? dict({ Networks: moves }) : []);
    return pending(sentences(would), container.size > 0 ? dict({ container }) : new Dict(), () =>
      this.#apply(async () => {
        const id = textAt(current, 'Id');
        if (replaces) return this.#startIfDue(await this.#replace(config), false);
        if (signals) {
          await explained('Failed to signal container: ', act(this.engine, id, 'kill', { query: { signal } }));
          this.#changes.set('signal', signal);
        }
        this.#comments.push(signals ? `Sent signal ${signal} to container` : same);
        await this.#reconnect(current, endpoints, moves);
        await this.#startIfDue(id, false);
      }),
    );
  }

  async #apply(work: () => Promise<void>): Promise<Report> {
    const reason = await whyFailed(work);
    const comments = reason === undefined ? this.#comments : [...this.#comments, reason];
    return { result: reason === undefined, comment: sentences(comments), changes: this.#changes };
  }

  /** The old container is removed only once the engine has accepted the new one. Gives the new one's ID. */
  async #replace(config = new Dict()): Promise<string> {
    const { engine, current, spec } = this;
    const { name, networks, shutdown_timeout: timeout } = this.wanted;
    const id = textAt(await create(engine, spec, current ? null : name, networks), 'Id');
    let moves: Dict;
    try {
      const made = endpointsOf(await inspectContainer(engine, id));
      const unwanted = [...made.keys()].filter((network) => networks?.has(network) === false);
      for (const network of unwanted) await disconnect(engine, id, network);
      const first = textAt(spec, 'HostConfig', 'NetworkMode').replace(/^default$/, 'bridge');
      const before = current ? endpointsOf(current) : new Map([...made].filter(([network]) => network === first));
      moves = endpointChanges(before, networks ?? made, textAt(spec, 'Hostname'));
      const removed = current && (await remove(engine, textAt(current, 'Id'), { stop: true, timeout }));
      this.#changes.set('container_id', dict({ removed, added: id }));
    } catch (error) {
      await remove(engine, id, { volumes: true });
      throw error;
    }
    const container = new Dict(config).update(moves.size > 0 ? dict({ Networks: moves }) : []);
    if (container.size > 0) this.#changes.set('container', container);
    if (current) await act(engine, id, 'rename', { query: { name: nameOf(current) } });
    this.#comments.push(`${current ? 'Replaced' : 'Created'} container '${name}'`);
    return id;
  }

  async #reconnect(current: Dict, endpoints: Endpoints, moves: Dict): Promise<void> {
    const id = textAt(current, 'Id');
    for (const network of Array.from(moves.keys(), str).sort()) {
      const [leaves, endpoint] = [endpointsOf(current).has(network), endpoints.get(network)];
      const noteMove = (): Dict =>
        section(section(this.#changes, 'container'), 'Networks').set(network, valueAt(moves, network));
      if (leaves) {
        await disconnect(this.engine, id, network);
        noteMove();
        this.#comments.push(`Disconnected from network '${network}'`);
      }
      if (!endpoint) continue;
      await connect(this.engine, id, network, endpoint);
      noteMove();
      if (leaves) this.#comments.splice(-1, 1, `Reconnected to network '${network}' with updated configuration`);
      else this.#comments.push(`Connected to network '${network}'`);
    }
  }

  /** A container that did not exist is started even without `start`, so that one that ends by itself runs once. */
  async #startIfDue(id: string, isNew: boolean): Promise<void> {
    const { engine, wanted } = this;
    if (isNew || wanted.start) {
      await explained(`Failed to start container '${wanted.name}': `, changeState(engine, id, 'start'));
    }
    const container = await containerNamed(engine, id);
    const [old, now] = [this.current ? stateOf(this.current) : null, container ? stateOf(container) : null];
    if (container) fillAddresses(mappingOf(valueAt(this.#changes, 'container', 'Networks')), endpointsOf(container));
    if (old !== now) this.#changes.set('state', change(old, now));
    if (old !== now && old) this.#comments.push(`State changed from '${old}' to '${now ?? 'removed'}'`);
    if (wanted.start && now !== 'running') throw new CommandError('Container is not running');
  }
}

/** An earlier state may create the networks, so only a real run fails for the lack of one. */
export async function requireNetworks(engine: Engine, networks: Endpoints | null): Promise<void> {
  if (!networks?.size) return;
  const present = (await engine.list('/networks')).map((network) => textAt(network, 'Name'));
  const missing = [...networks.keys()].filter((network) => !present.includes(network)).sort();
  if (missing.length > 0) throw new CommandError(`The following networks are not present: ${missing.join(', ')}`);
}

async function plan(engine: Engine, wanted: Wanted, site: StateSite): Promise<Plan> {
  const spec = await containerSpec(engine, wanted.image, wanted);
  const lookup = Promise.all([containerNamed(engine, wanted.name), imageId(engine, wanted.image)]);
  const [current, image] = (await lookup.catch(undefinedIfUnreachable)) ?? [undefined, false as const];
  const planWith = (id: string | false): Promise<Plan> => new Convergence(engine, wanted, spec, current).plan(id);
  const first = await planWith(image);
  const apply = async (): Promise<Report> => {
    await requireNetworks(engine, wanted.networks);
    if (image) return first.apply();
    const pulled = await pullOrFail(engine, wanted.image);
    const report = await (await planWith(await imageId(engine, wanted.image))).apply();
    return { ...report, changes: dict({ image: pulled }).update(report.changes) };
  };
  return planObject(site, lookup, () => ({ predicted: first.predicted, apply }));
}

function undefinedIfUnreachable(error: unknown): undefined {
  if (error instanceof Unreachable) return undefined;
  throw error;
}

export const running: StateSpec = defineState({
  summary: 'Make sure that a container runs as described. One that differs is replaced.',
  params,
  toleratesUnknown: true,
  plan: (a, ctx, site) => plan(new Engine(ctx, a.client_timeout), a, site),
  planWatch: (a, ctx, site) => {
    const reaction = a.watch_action === 'force' ? { force: true } : { force: false, signal: a.watch_action };
    return plan(new Engine(ctx, a.client_timeout), { ...a, ...reaction }, site);
  },
});
