import type { Context } from '../../plugin/context.js';
import { isGlob } from '../../value/glob.js';
import { str } from '../../value/repr.js';
import { Dict } from '../../value/value.js';
import { type Arguments, parseReference, type Reference } from './arguments.js';
import type { Chunk } from './chunk.js';
import { ChunkIndex, indexByArgument } from './chunk-index.js';
import { cannotExtend } from './declarations.js';
import { splitFunction, throwIfAny } from './high.js';
import { REVERSIBLE_REQUISITES } from './keywords.js';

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
  const added = new Map<Chunk, Set<string>>();
  for (const chunk of kept) {
    for (const kind of REVERSIBLE_REQUISITES) {
      for (const [target, { origin }] of targets.of(chunk, `${kind}_in`)) {
        // Every name of a declaration carries the same list, and one reference to the ID covers them all.
        const seen = added.get(target) ?? new Set<string>();
        const signature = `${kind} ${chunk.module} ${chunk.id}`;
        if (seen.has(signature)) continue;
        added.set(target, seen.add(signature));
        target.args.addReferences(kind, [parseReference(new Dict([[chunk.module, chunk.id]]), origin)]);
      }
    }
  }
  inheritArguments(chunks, targets);
  throwIfAny(targets.errors);
}

function inheritArguments(chunks: readonly Chunk[], targets: TargetFinder): void {
  const pairs = chunks.flatMap((chunk) => [
    ...targets.of(chunk, 'use').map(([source]) => [source, chunk] as const),
    ...targets.of(chunk, 'use_in').map(([user]) => [chunk, user] as const),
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

class TargetFinder {
  readonly errors: string[] = [];
  readonly #disabled: readonly string[];
  #index: ChunkIndex | undefined;
  #byArgument: Map<string, Chunk[]> | undefined;

  constructor(
    private readonly chunks: readonly Chunk[],
    private readonly ctx: Context,
  ) {
    this.#disabled = ctx.opts.get('disabled_requisites');
  }

  /** The states that one of a chunk's lists names. */
  of(chunk: Chunk, list: string): [Chunk, Reference][] {
    if (this.#disabled.includes(list)) return [];
    return chunk.args.references(list).flatMap((reference) => {
      this.#index ??= new ChunkIndex(this.chunks);
      const found = narrow(this.#index.find(reference), reference, chunk);
      const targets = found.length > 0 ? found : this.#findByArgument(reference);
      if (targets.length === 0) this.#reportMissing(chunk, list, reference, this.#index.suggest(reference));
      return targets.map((target): [Chunk, Reference] => [target, reference]);
    });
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
function narrow(found: Chunk[], { type, target }: Reference, source: Chunk): Chunk[] {
  const exact = found.filter(({ id, sls }) => (type === 'sls' ? sls : id) === target);
  if (exact.length > 0) return exact.filter(({ module }) => type === 'sls' || module === exact[0]?.module);
  if (isGlob(str(target))) return found.filter(({ id }) => id !== source.id);
  return type === 'sls' ? [] : found;
}
