import type { Context } from '../../plugin/context.js';
import { isGlob } from '../../value/glob.js';
import { str } from '../../value/repr.js';
import { Dict } from '../../value/value.js';
import { type Arguments, parseReference, type Reference } from './arguments.js';
import type { Chunk } from './chunk.js';
import { ChunkIndex, indexByArgument } from './chunk-index.js';
import { cannotExtend } from './declarations.js';
import { splitFunction, throwIfAny } from './high.js';
import { REVERSIBLE_REQUISITES, type RequisiteKind } from './keywords.js';
import type { Origin } from './origin.js';

const NOT_INHERITED: ReadonlySet<string> = new Set([
  ...REVERSIBLE_REQUISITES.flatMap((kind) => [kind, `${kind}_in`]),
  ...['name', 'onfail_stop', 'use', 'use_in'],
]);

/**
 * Rewrites `require_in` and its kin as requisites of the states they name, and copies arguments for `use`.
 * An excluded chunk, which is not among the `kept`, can still be named but holds no other back.
 */
export function applyReversedRequisites(chunks: readonly Chunk[], kept: readonly Chunk[], ctx: Context): void {
  const targets = new TargetFinder(chunks, ctx);
  const requests = new Map<RequisiteKind, Requests>();
  for (const [position, chunk] of kept.entries()) {
    for (const kind of REVERSIBLE_REQUISITES) {
      for (const [found, { origin }] of targets.of(chunk, `${kind}_in`)) {
        const ofKind = requests.get(kind) ?? new Requests();
        requests.set(kind, ofKind);
        ofKind.add(found, { position, chunk, origin });
      }
    }
  }
  const additions = [...requests].flatMap(([kind, ofKind]) => ofKind.byTarget().map((entry) => ({ kind, ...entry })));
  // A state's arguments keep the order in which it gained them.
  const rank = ({ kind, position }: (typeof additions)[number]): number =>
    position * REVERSIBLE_REQUISITES.length + REVERSIBLE_REQUISITES.indexOf(kind);
  for (const { target, kind, references } of additions.sort((a, b) => rank(a) - rank(b))) {
    target.args.addReferences(kind, references);
  }
  inheritArguments(chunks, targets);
  throwIfAny(targets.errors);
}

/** A state that asks for others to come after it. */
interface Request {
  readonly position: number;
  readonly chunk: Chunk;
  readonly origin: Origin;
}

interface Addition {
  readonly references: readonly Reference[];
  /** The position of the first state that asked. */
  readonly position: number;
}

/** The requests of one kind. Targets that the same states name share one list of references. */
class Requests {
  readonly #byTargets = new Map<readonly Chunk[], (Request & { readonly number: number })[]>();
  #count = 0;

  add(targets: readonly Chunk[], request: Request): void {
    const requests = this.#byTargets.get(targets) ?? [];
    requests.push({ ...request, number: this.#count++ });
    this.#byTargets.set(targets, requests);
  }

  byTarget(): (Addition & { readonly target: Chunk })[] {
    const lists = [...this.#byTargets.values()];
    const memberships = new Map<Chunk, number[]>();
    for (const [at, targets] of [...this.#byTargets.keys()].entries()) {
      for (const target of targets) {
        const places = memberships.get(target) ?? [];
        places.push(at);
        memberships.set(target, places);
      }
    }
    const shared = new Map<string, Addition>();
    return Array.from(memberships, ([target, places]) => {
      const key = places.join();
      const addition =
        shared.get(key) ?? additionFor(places.flatMap((at) => lists[at] ?? []).sort((a, b) => a.number - b.number));
      shared.set(key, addition);
      return { ...addition, target };
    });
  }
}

/** Every name of a declaration carries the same list, and one reference to the ID covers them all. */
function additionFor(requests: readonly Request[]): Addition {
  const references = new Map<string, Reference>();
  for (const { chunk, origin } of requests) {
    const key = `${chunk.module} ${chunk.id}`;
    if (!references.has(key)) references.set(key, parseReference(new Dict([[chunk.module, chunk.id]]), origin));
  }
  return { references: [...references.values()], position: requests[0]?.position ?? 0 };
}

function inheritArguments(chunks: readonly Chunk[], targets: TargetFinder): void {
  const pairs = chunks.flatMap((chunk) => [
    ...targets.of(chunk, 'use').flatMap(([sources]) => sources.map((source) => [source, chunk] as const)),
    ...targets.of(chunk, 'use_in').flatMap(([users]) => users.map((user) => [chunk, user] as const)),
  ]);
  // The arguments are listed before any is copied, so that copied ones are not passed on and the last source wins.
  const copies = pairs.flatMap(([source, user]) =>
    source.args
      .names()
      .filter((name) => !NOT_INHERITED.has(name) && !user.args.values.has(name))
      .map((name): [Arguments, Arguments, string] => [user.args, source.args, name]),
  );
  for (const [user, source, name] of copies) user.copyFrom(source, name);
}

interface Narrowed {
  readonly chunks: readonly Chunk[];
  /** The IDs that a glob found. It never names the state that it is written in. */
  readonly globbedIds?: ReadonlySet<string>;
}

class TargetFinder {
  readonly errors: string[] = [];
  readonly #disabled: readonly string[];
  readonly #narrowed = new Map<readonly Chunk[], Narrowed>();
  #index: ChunkIndex | undefined;
  #byArgument: Map<string, Chunk[]> | undefined;

  constructor(
    private readonly chunks: readonly Chunk[],
    private readonly ctx: Context,
  ) {
    this.#disabled = ctx.opts.get('disabled_requisites');
  }

  /** The states that each reference in one of a chunk's lists names. */
  of(chunk: Chunk, list: string): [readonly Chunk[], Reference][] {
    if (this.#disabled.includes(list)) return [];
    return chunk.args.references(list).map((reference) => {
      this.#index ??= new ChunkIndex(this.chunks);
      const found = this.#narrow(this.#index.find(reference), reference, chunk);
      const targets = found.length > 0 ? found : this.#findByArgument(reference);
      if (targets.length === 0) this.#reportMissing(chunk, list, reference, this.#index.suggest(reference));
      return [targets, reference];
    });
  }

  #narrow(found: readonly Chunk[], reference: Reference, { id }: Chunk): readonly Chunk[] {
    const narrowed = this.#narrowed.get(found) ?? narrow(found, reference);
    this.#narrowed.set(found, narrowed);
    return narrowed.globbedIds?.has(id) ? found.filter((other) => other.id !== id) : narrowed.chunks;
  }

  #findByArgument({ type, target }: Reference): Chunk[] {
    this.#byArgument ??= indexByArgument(this.chunks);
    const found = this.#byArgument.get(`${type}:${str(target)}`) ?? [];
    return found.every(({ id }) => id === found[0]?.id) ? found : [];
  }

  #reportMissing(chunk: Chunk, list: string, { type, target, origin }: Reference, hint: string): void {
    const [module, fun] = splitFunction(type);
    if (fun !== undefined) {
      const subject = `${list.replace('_in', '')}: ${type} for ${str(target)}, in SLS '${chunk.sls}'`;
      const advice = `Requisites must not contain dots, did you mean '${module}'?`;
      this.errors.push(origin.explain(`Invalid requisite in ${subject}. ${advice}`));
    } else if (type === 'id' || type === 'sls' || list.startsWith('use')) {
      // Salt ignores such references, so trees that work there may hold some.
      this.ctx.log.warn(origin.explain(`The ${list} of '${chunk.id}' names no state and has no effect.${hint}`));
    } else this.errors.push(origin.explain(cannotExtend(chunk, str(target), hint)));
  }
}

/** Unlike a plain requisite, a reversed one prefers an ID to a name, and `sls` leaves out the file's includes. */
function narrow(found: readonly Chunk[], { type, target }: Reference): Narrowed {
  const exact = found.filter(({ id, sls }) => (type === 'sls' ? sls : id) === target);
  if (exact.length > 0) return { chunks: exact.filter(({ module }) => type === 'sls' || module === exact[0]?.module) };
  if (isGlob(str(target))) return { chunks: found, globbedIds: new Set(found.map(({ id }) => id)) };
  return { chunks: type === 'sls' ? [] : found };
}
