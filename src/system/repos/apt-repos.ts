import { rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { ArgumentError, CommandError, messageOf } from '../../core/errors.js';
import { bind } from '../../plugin/bind.js';
import type { Context } from '../../plugin/context.js';
import { equal } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { Dict, dict } from '../../value/value.js';
import { runTool } from '../command/tool.js';
import { isFile, namesIn, statOf } from '../files/inspect.js';
import { joinLines, linesOf } from '../files/lines.js';
import { readTextFile } from '../files/text-file.js';
import { apt } from '../packages/apt.js';
import { repoParams } from '../packages/params.js';
import { bringsKey, installKeys, removeKey } from './apt-keys.js';
import {
  type AptSource,
  formatLine,
  isDeb822,
  type PlacedSource,
  parseLine,
  parseSources,
  withSourceAdded,
} from './apt-sources.js';
import {
  isEnabled,
  type Removal,
  type RemovalRequest,
  type RepoChange,
  type RepoRequest,
  type RepoStore,
} from './store.js';

const MAIN_LIST = '/etc/apt/sources.list';
const PARTS = '/etc/apt/sources.list.d';

interface Found extends PlacedSource {
  readonly file: string;
}

function sourcesIn(file: string): Found[] {
  return parseSources(file, readTextFile(file).text).map((source) => ({ ...source, file }));
}

function allSources(also: string | null = null): Found[] {
  const parts = namesIn(PARTS).filter((name) => /\.(list|sources)$/.test(name));
  const files = new Set([MAIN_LIST, ...parts.map((name) => join(PARTS, name)), also ?? MAIN_LIST]);
  return [...files].filter(isFile).flatMap(sourcesIn);
}

function recordOf(source: AptSource, file: string): Dict {
  const { type, uri, dist, comps, options, disabled } = source;
  return dict({
    file,
    comps: [...comps],
    disabled,
    enabled: !disabled,
    dist,
    suites: [dist],
    type,
    types: [type],
    uri,
    uris: [uri],
    line: formatLine(source),
    architectures: options.get('arch')?.split(',') ?? [],
    signedby: options.get('signed-by') ?? '',
  });
}

function parsed(repo: string): AptSource {
  // A name may be folded over lines, but must not hold a second source.
  const source = /\n\s*(#|deb(-src)?\s)|#.*\n\s*\S/.test(repo.trim())
    ? undefined
    : parseLine(repo.replace(/\s*\n\s*/g, ' '));
  if (source) return source;
  throw new CommandError(`Name ${repo} is not valid. This must be the complete repo entry as seen in the sources file`);
}

function isSameRepo(found: AptSource, { type, uri, dist, comps }: AptSource): boolean {
  const sameAddress = found.uri.replace(/\/+$/, '') === uri.replace(/\/+$/, '');
  const overlaps = comps.length === 0 || comps.some((comp) => found.comps.includes(comp));
  return found.type === type && found.dist === dist && sameAddress && overlaps;
}

/** What apt would act on, whatever its order or spelling. */
function meaningOf({ comps, options, disabled }: AptSource): string {
  const settings = Array.from(options, ([key, value]) => `${key}=${value.split(',').sort()}`);
  return JSON.stringify([comps.toSorted(), settings.sort(), disabled]);
}

function ppaOf(ctx: Context, repo: string, { ppa, copr }: RemovalRequest): string | undefined {
  if (copr !== null) throw new ArgumentError("The argument 'copr' is not supported with apt.");
  if (ppa === null && !repo.startsWith('ppa:')) return undefined;
  const name = (ppa ?? repo).replace(/^ppa:/, '');
  if (!['Ubuntu', 'Mint', 'neon', 'Pop'].includes(str(ctx.grains.get('os') ?? ''))) {
    throw new CommandError(`cannot parse "ppa:" style repo definitions: ppa:${name}. They are for Ubuntu.`);
  }
  if (!/^[\w.+-]+\/[\w.+-]+$/.test(name)) throw new ArgumentError(`A PPA has the form owner/name, not '${name}'`);
  return name;
}

/** The sources that are in use come first. */
function matches(ctx: Context, repo: string, request: RemovalRequest): Found[] {
  const ppa = ppaOf(ctx, repo, request);
  const wanted = ppa === undefined ? parsed(repo) : undefined;
  const isPpa = ({ uri }: AptSource): boolean =>
    /\/\/ppa\.launchpad(?:content)?\.net\/(.*)\/ubuntu\/?$/.exec(uri)?.[1] === ppa;
  const found = allSources().filter((source) => (wanted ? isSameRepo(source, wanted) : isPpa(source)));
  return found.sort((a, b) => Number(a.disabled) - Number(b.disabled));
}

function desiredSource(repo: string, request: RepoRequest): AptSource {
  const line = parsed(repo);
  const options = new Map(line.options);
  if (request.architectures?.length) options.set('arch', request.architectures.join());
  if (request.signedby !== null) options.set('signed-by', request.signedby);
  if (request.trusted !== null) options.set('trusted', request.trusted ? 'yes' : 'no');
  return {
    ...line,
    options,
    dist: request.dist ?? line.dist,
    comps: request.comps ?? line.comps,
    disabled: !(isEnabled(request) ?? !line.disabled),
    comment: request.comments?.join(' ').trim() ?? line.comment,
  };
}

function differencesOf(before: Dict, after: Dict): Dict {
  const changed = [...after].filter(([key, value]) => key !== 'enabled' && !equal(value, before.get(key) ?? null));
  return new Dict(changed.map(([key, value]) => [key, dict({ new: value, old: before.get(key) ?? null })]));
}

function refreshLists(ctx: Context): Promise<unknown> {
  return apt.refresh(ctx, bind(repoParams, { args: [], kwargs: new Dict() }, ctx.log));
}

function save(file: string, text: string): Promise<void> {
  const current = readTextFile(file);
  return current.save(text, current.exists ? {} : { mode: 0o644 });
}

function planPpa(ctx: Context, ppa: string, request: RepoRequest): RepoChange | undefined {
  const [found] = matches(ctx, `ppa:${ppa}`, request).filter(({ type }) => type === 'deb');
  const disabled = isEnabled(request) === false;
  if ((found?.disabled ?? true) === disabled) return undefined;
  if (!found) {
    const write = async (): Promise<void> =>
      void (await runTool(ctx, ['apt-add-repository', '-y', '-n', `ppa:${ppa}`]));
    return { differences: undefined, write };
  }
  return {
    differences: dict({ disabled: dict({ new: disabled, old: !disabled }) }),
    write: () => save(found.file, found.rewrite({ ...found, disabled })),
  };
}

/** The state of a request's key: where it goes, and whether it has to be fetched even if the source is right. */
function keyPlace(
  request: RepoRequest,
  { options }: AptSource,
): { keyring?: string; missing: boolean; write: boolean } {
  const keyring = options
    .get('signed-by')
    ?.split(',')
    .find((each) => each.startsWith('/'));
  if (!bringsKey(request)) return { missing: false, write: false };
  if (keyring === undefined && !request.aptkey) {
    throw new ArgumentError("With 'aptkey: False', the key needs a file: give [signed-by=/path] in the name");
  }
  const missing = keyring !== undefined && !isFile(keyring);
  // Salt leaves a keyring that exists alone unless aptkey is False, and another state may manage it.
  return { keyring, missing, write: missing || keyring === undefined || !request.aptkey };
}

function planSource(ctx: Context, repo: string, request: RepoRequest): RepoChange | undefined {
  const desired = desiredSource(repo, request);
  const file = request.file ?? MAIN_LIST;
  if (request.clean_file && request.file === null) throw new ArgumentError("'clean_file' needs 'file'");
  const similar = allSources(file).filter((source) => isSameRepo(source, desired));
  // A consolidated line also has the components that other states ask for.
  const merged = request.consolidate ? similar.find(({ disabled }) => disabled === desired.disabled)?.comps : [];
  const wanted = { ...desired, comps: [...new Set([...(merged ?? []), ...desired.comps])] };
  const commented = (source: Found): boolean =>
    request.comments === null || isDeb822(source.file) || source.comment === wanted.comment;
  const inUse = similar.find(({ disabled }) => !disabled);
  const exact = similar.find(
    (source) =>
      meaningOf(source) === meaningOf(wanted) && commented(source) && source.disabled === (inUse === undefined),
  );
  const found = exact ?? inUse ?? similar[0];
  const strays = request.clean_file
    ? sourcesIn(file).filter(({ disabled }) => !disabled).length - Number(exact?.file === file && !exact.disabled)
    : 0;
  const key = keyPlace(request, wanted);
  if (exact && strays === 0 && !key.missing) return undefined;
  const next = { ...wanted, comment: request.comments ? wanted.comment : wanted.comment || (found?.comment ?? '') };
  const differences = found && differencesOf(recordOf(found, file), recordOf(exact ?? next, file));
  if (strays > 0) differences?.set('clean_file', file);
  if (key.missing) differences?.set('key', dict({ new: key.keyring, old: '' }));
  return {
    differences,
    async write(): Promise<void> {
      if (key.write) await installKeys(ctx, request, key.keyring);
      if (request.clean_file) {
        await save(file, withSourceAdded(file, '', next));
        if (found && found.file !== file) await save(found.file, found.rewrite());
      } else if (!found) await save(file, withSourceAdded(file, readTextFile(file).text, next));
      else if (!exact) await save(found.file, found.rewrite(next));
    },
  };
}

/** A file that not everyone can read may hold a password, which the main list would show. */
function isMovable(file: string): boolean {
  return file === MAIN_LIST || (!isDeb822(file) && ((statOf(file)?.mode ?? 0) & 0o004) !== 0);
}

/** Moves the one-line sources to the main list, where those that differ only in components become one line. */
async function consolidate(): Promise<void> {
  const sources = allSources().filter(({ file }) => isMovable(file));
  const merged = new Map<string, AptSource>();
  for (const source of sources) {
    const key = [source.type, source.uri.replace(/\/+$/, ''), source.dist, meaningOf({ ...source, comps: [] })].join(
      ' ',
    );
    const first = merged.get(key) ?? source;
    merged.set(key, { ...first, comps: [...new Set([...first.comps, ...source.comps])] });
  }
  const comments = linesOf(readTextFile(MAIN_LIST).text).filter((line) => line.trim() !== '' && !parseLine(line));
  await save(
    MAIN_LIST,
    joinLines([...comments.map((line) => line.trimEnd()), ...Array.from(merged.values(), formatLine)]),
  );
  for (const file of new Set(sources.map((source) => source.file))) if (file !== MAIN_LIST) await rm(file);
}

/** Takes out the named components, and a source with none left. The result says what was done. */
async function removeSource(found: Found, comps: readonly string[], repo: string): Promise<string> {
  const kept = comps.length === 0 ? [] : found.comps.filter((comp) => !comps.includes(comp));
  const text = found.rewrite(kept.length > 0 ? { ...found, comps: kept } : undefined);
  if (dirname(found.file) === PARTS && parseSources(found.file, text).length === 0) {
    await rm(found.file);
    return `File ${found.file} containing repo '${repo}' has been removed.`;
  }
  await save(found.file, text);
  return `Repo '${repo}' has been removed from ${found.file}.\n`;
}

export const aptRepos: RepoStore = {
  list(): Dict {
    const byUri = new Map<string, Dict[]>();
    for (const source of allSources())
      byUri.set(source.uri, [...(byUri.get(source.uri) ?? []), recordOf(source, source.file)]);
    return new Dict(byUri);
  },
  find(ctx, repo, request): Dict | undefined {
    const [found] = matches(ctx, repo, request);
    return found && recordOf(found, found.file);
  },
  planChange(ctx, repo, request): RepoChange | undefined {
    for (const key of request.kwargs.keys()) request.warn(`The argument '${str(key)}' has no effect with apt.`);
    const ppa = ppaOf(ctx, repo, request);
    const plan = (): RepoChange | undefined =>
      ppa === undefined ? planSource(ctx, repo, request) : planPpa(ctx, ppa, request);
    const planned = plan();
    // Consolidating moves the source, so the change is planned again.
    const write = (): Promise<void> => consolidate().then(() => plan()?.write());
    const change = planned && request.consolidate ? { ...planned, write } : planned;
    return change && (request.refresh_db ?? request.refresh ?? true)
      ? { ...change, finish: () => refreshLists(ctx) }
      : change;
  },
  planRemoval(ctx, repo, request): Removal | undefined {
    const wanted = ppaOf(ctx, repo, request) === undefined ? parsed(repo) : undefined;
    const architectures = (source: AptSource): string => source.options.get('arch')?.split(',').sort().join() ?? '';
    const next = (): Found | undefined =>
      matches(ctx, repo, request).find(
        (source) => !wanted?.options.has('arch') || architectures(source) === architectures(wanted),
      );
    if (!next()) return undefined;
    return async () => {
      const said = new Set<string>();
      for (let found = next(); found; found = next()) said.add(await removeSource(found, wanted?.comps ?? [], repo));
      for (const id of request.keyid) await removeKey(ctx, id);
      // Another repository's trouble does not undo the removal.
      await refreshLists(ctx).catch((error: unknown) => ctx.log.warn(`apt-get update failed: ${messageOf(error)}`));
      return [...said].join('');
    };
  },
};
