import { symlink } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { redactUrl } from '../../core/redact.js';
import { withTemporaryFolder } from '../../core/temporary-folder.js';
import type { Args } from '../../plugin/params.js';
import { cacheSource } from '../../tree/fileserver/fetch.js';
import { Dict, dict } from '../../value/value.js';
import { type AvailableVersions, type PackageChoice, PackageError } from './manager.js';
import type { Packages } from './packages.js';
import type { installParams, PackageTarget } from './params.js';
import { meeting, type VersionComparison, type VersionRules } from './versions.js';

export interface InstallRequest extends Args<typeof installParams> {
  readonly saltenv: string;
}

interface PackageFile extends PackageChoice {
  readonly version: string;
  readonly path: string;
}

/** Fetches a package file and reads its name and version. */
export async function fetchPackage(packages: Packages, source: string, request: InstallRequest): Promise<PackageFile> {
  const { ctx, manager } = packages;
  const cached = await cacheSource(ctx, source, request.saltenv, { verifySsl: request.verify_ssl, useEtag: true });
  if (cached === undefined) throw new CommandError(`Unable to cache ${redactUrl(source)}: file not found`);
  const path = resolve(cached);
  const { name, version } = await manager.inspect(ctx, path);
  return { name, version, path };
}

/** The first version on offer that meets the conditions, in the order of the machine's pins and priorities. */
export async function bestOf(
  offer: AvailableVersions | undefined,
  wanted: string | null,
  compare: VersionComparison,
  { ignore_epoch }: VersionRules,
): Promise<string | undefined> {
  if (!offer || wanted === null || wanted === 'latest') return offer?.candidate;
  return (await meeting([offer.candidate, ...offer.versions], wanted, compare, { ignore_epoch }))[0];
}

async function select(
  packages: Packages,
  targets: readonly PackageTarget[],
  request: InstallRequest,
): Promise<PackageChoice[]> {
  const pinned = targets.filter(({ version }) => version !== null).map(({ name }) => name);
  const offers = await packages.offers(pinned, request);
  const selections: PackageChoice[] = [];
  for (const target of targets) {
    const { name, version: wanted, source } = target;
    const version = wanted === null ? null : await bestOf(offers.get(name), wanted, packages.manager.compare, request);
    if (version === undefined) {
      const available = offers.get(name)?.versions.join(', ') ?? 'None';
      const reason = `No version matching '${describe(target)}' could be found (available: ${available})`;
      throw new PackageError('installing', reason, new Dict());
    }
    selections.push(source === undefined ? { name, version } : await verifiedPackage(packages, source, request));
  }
  return selections;
}

/** dnf's `gpgcheck` covers only what comes from a repository. */
async function verifiedPackage(packages: Packages, source: string, request: InstallRequest): Promise<PackageFile> {
  const file = await fetchPackage(packages, source, request);
  if (request.skip_verify || ((await packages.manager.isSigned?.(packages.ctx, file.path)) ?? true)) return file;
  const reason =
    `The package ${redactUrl(source)} does not have a valid GPG signature and skip_verify is not enabled. ` +
    "Import its key with rpm --import, or set 'skip_verify' to True to install it anyway.";
  throw new PackageError('installing', reason, new Dict());
}

export function describe({ name, version }: PackageTarget): string {
  return version === null ? name : `${name}${/^[<>=!]/.test(version) ? '' : '='}${version}`;
}

/** Package managers know a file by its suffix, which a cached download lacks. */
async function withSuffixes<T>(
  suffix: string,
  selections: readonly PackageChoice[],
  use: (renamed: readonly PackageChoice[]) => Promise<T>,
): Promise<T> {
  if (selections.every(({ path }) => path === undefined)) return use(selections);
  return withTemporaryFolder('packages', async (folder) => {
    const renamed = selections.map(async (selection, at) => {
      if (selection.path === undefined) return selection;
      const path = join(folder, at + suffix);
      await symlink(selection.path, path);
      return { ...selection, path };
    });
    return use(await Promise.all(renamed));
  });
}

/** Installs in one transaction, with a second for what `reinstall` finds already there. The result is the changes. */
export async function install(
  packages: Packages,
  targets: readonly PackageTarget[],
  request: InstallRequest,
): Promise<Dict> {
  const { ctx, manager } = packages;
  if (request.debconf !== null) await ctx.call('debconf.set_file', [request.debconf, request.saltenv]);
  const selections = await select(packages, targets, request);
  const installed = await packages.versions();
  const current = (name: string): readonly string[] => installed.get(packages.normalized(name)) ?? [];
  const isThere = ({ name, version }: PackageChoice): boolean =>
    current(name).some((have) => (version ?? have) === have);
  const again = request.reinstall ? selections.filter(isThere) : [];
  const fresh = selections.filter((selection) => !again.includes(selection));
  const downgrade = fresh.some(({ name, version }) =>
    current(name).some((have) => manager.compare(version ?? have, have) < 0),
  );
  const holds = manager.holds && (manager.overridesHolds || request.update_holds) ? await packages.holds() : [];
  const lifted = selections.map(({ name }) => packages.normalized(name)).filter((name) => holds.includes(name));
  const changes = new Dict();
  await packages.setHolds(lifted, false);
  try {
    for (const batch of [fresh, again].filter(({ length }) => length > 0)) {
      const options = { ...request, downgrade, reinstall: batch === again };
      const run = (named: readonly PackageChoice[]): Promise<Dict> =>
        packages.change('installing', () => manager.install(ctx, named, options));
      changes.update(await withSuffixes(manager.fileSuffix, batch, run));
    }
  } catch (error) {
    if (error instanceof PackageError) error.changes.update(changes);
    throw error;
  } finally {
    await packages.setHolds(lifted, true);
  }
  for (const { name } of again.filter((selection) => !changes.has(selection.name))) {
    changes.set(name, dict({ old: current(name).join(), new: current(name).join() }));
  }
  return changes;
}
