import { didYouMean } from '../../core/suggest.js';
import { compileGlob, isGlob } from '../../value/glob.js';
import { repr, str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';
import { Arguments } from './arguments.js';
import type { Chunk, StateDeclaration } from './chunk.js';
import { indexByArgument, MOST_SUGGESTIONS } from './chunk-index.js';
import { declared, type High, splitFunction, throwIfAny } from './high.js';
import { REQUISITES } from './keywords.js';
import { faultsOfArgument } from './verify.js';

/** The declarations of verified high data, by ID. */
export function declarationsOf(high: High): Map<string, StateDeclaration[]> {
  return new Map(declared(high.data).map(([id, body]) => [str(id), parseBody(high, str(id), body)]));
}

function parseBody(high: High, id: string, body: Value): StateDeclaration[] {
  if (!(body instanceof Dict)) return [];
  const [sls, saltenv] = [body.get('__sls__'), body.get('__env__')];
  const includedFrom = (sequenceOf(body.get('__sls_included_from__')) ?? []).map(str);
  return declared(body).map(([key, written]) => {
    const items = sequenceOf(written) ?? [];
    const [module, fun = items.find((item) => typeof item === 'string') ?? ''] = splitFunction(str(key));
    const args = new Arguments(high.originOf(written));
    args.setAll(items, args.origin);
    return {
      id,
      module,
      fun,
      sls: sls ? str(sls) : null,
      saltenv: saltenv ? str(saltenv) : undefined,
      includedFrom,
      args,
    };
  });
}

/** Applies the `extend` sections to the declarations. */
export function applyExtensions(high: High, declarations: Map<string, StateDeclaration[]>): void {
  const excluded = excludedSlsPatterns(high);
  const errors: string[] = [];
  let byArgument: Map<string, StateDeclaration[]> | undefined;
  for (const [key, body] of high.list('__extend__').flatMap((entry) => (entry instanceof Dict ? [...entry] : []))) {
    const extensions = parseBody(high, str(key), body);
    const [first] = extensions;
    if (!first || excluded.includes(first.sls ?? '')) continue;
    errors.push(...faultsOfExtension(high, first, body));
    if (!declarations.has(first.id)) byArgument ??= indexByArgument([...declarations.values()].flat());
    const named = byArgument?.get(`${first.module}:${first.id}`) ?? [];
    const siblings = declarations.get(first.id) ?? (named.length === 1 && declarations.get(named[0]?.id ?? ''));
    if (!siblings) {
      const hint = errors.length < MOST_SUGGESTIONS ? didYouMean(first.id, declarations.keys()) : '';
      errors.push(high.originOf(body).explain(cannotExtend(first, first.id, hint)));
      continue;
    }
    for (const extension of extensions) {
      const target = siblings.find(({ module }) => module === extension.module);
      if (target) extend(target, extension);
      else if (extension.fun !== '') siblings.push({ ...extension, ...placeOf(siblings[0] ?? extension) });
      else errors.push(extension.args.origin.explain(`No function declared in state ${subjectOf(extension)}`));
    }
  }
  throwIfAny(errors);
}

function faultsOfExtension(high: High, extension: StateDeclaration, body: Value): string[] {
  return (body instanceof Dict ? declared(body) : []).flatMap(([, items]) =>
    (sequenceOf(items) ?? []).flatMap((item, at) =>
      item instanceof Dict ? [...faultsOfArgument(item, subjectOf(extension), high.originOf(items).at(at))] : [],
    ),
  );
}

function subjectOf({ id, sls }: StateDeclaration): string {
  return `'${id}' in SLS '${sls}'`;
}

function placeOf({ id, sls, saltenv, includedFrom }: StateDeclaration): Partial<StateDeclaration> {
  return { id, sls, saltenv, includedFrom };
}

/** Salt's words for an `extend` or a reversed requisite that names no state. */
export function cannotExtend({ sls, saltenv = 'base' }: StateDeclaration, id: string, hint: string): string {
  return [
    `Cannot extend ID '${id}' in '${saltenv}:${sls}'. It is not part of the high state.${hint}`,
    'This is likely due to a missing include statement or an incorrectly typed ID.',
    `Ensure that a state with an ID of '${id}' is available`,
    `in environment '${saltenv}' and to SLS '${sls}'`,
  ].join('\n');
}

function extend(target: StateDeclaration, { fun, args }: StateDeclaration): void {
  if (fun !== '') target.fun = fun;
  if (args.values.has('name')) target.args.delete('names');
  for (const name of args.names()) {
    if (REQUISITES.has(name)) target.args.addReferences(name, args.references(name));
    else target.args.copyFrom(args, name);
  }
}

/** One chunk for each of a declaration's names. */
export function expandNames(declaration: StateDeclaration): Chunk[] {
  const names = sequenceOf(declaration.args.get('names')) ?? [];
  declaration.args.delete('names');
  if (names.length === 0) {
    const name = declaration.args.get('name');
    return [{ ...declaration, name: typeof name === 'string' ? name : declaration.id, nameOrder: 0 }];
  }
  const chunks = new Map<string, Chunk>();
  for (const [at, entry] of names.entries()) {
    if (chunks.has(repr(entry))) continue;
    const args = declaration.args.copy();
    const [name, own] = (entry instanceof Dict && [...entry][0]) || [entry, null];
    args.delete('name');
    args.setAll(sequenceOf(own) ?? [own], declaration.args.originOf('names').at(at, name));
    chunks.set(repr(entry), { ...declaration, args, name: args.get('name') ?? name, nameOrder: chunks.size + 1 });
  }
  return [...chunks.values()];
}

export function withoutExcluded(high: High, chunks: readonly Chunk[]): Chunk[] {
  const patterns = excludedSlsPatterns(high);
  const ids = new Set(high.list('__exclude__').map((item) => item instanceof Dict && item.get('id')));
  const [names, globs] = [
    new Set(patterns.filter((pattern) => !isGlob(pattern))),
    patterns.filter(isGlob).map(compileGlob),
  ];
  const isExcluded = (sls: string): boolean => names.has(sls) || globs.some((matches) => matches(sls));
  return chunks.filter(({ id, sls }) => !ids.has(id) && !(sls && isExcluded(sls)));
}

function excludedSlsPatterns(high: High): string[] {
  const patterns = high.list('__exclude__').map((item) => (item instanceof Dict ? item.get('sls') : item));
  return patterns.filter((pattern) => typeof pattern === 'string');
}
