import { CommandError } from '../../../core/errors.js';
import { runProgram } from '../../../core/process.js';
import type { Context } from '../../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../../plugin/function.js';
import { type Args, p } from '../../../plugin/params.js';
import { fnmatch } from '../../../value/glob.js';
import { str } from '../../../value/repr.js';
import { Dict, type Value } from '../../../value/value.js';
import { which } from '../../system/which.js';
import type { VersionOrder } from './versions.js';

export interface Package {
  /** With its architecture where that is not the machine's own. */
  readonly name: string;
  readonly version: string;
  /** `removed` keeps only its config files; `purge_desired` is installed but marked for purging. */
  readonly status: 'installed' | 'removed' | 'purge_desired';
}

/** One kind of package database. */
export interface PackageDatabase {
  read(ctx: Context): Promise<Package[]>;
  readonly compare: VersionOrder;
}

/** The database as this job last read it. Whatever installs or removes a package must clear `packages`. */
function snapshot(): { packages?: Promise<Package[]> } {
  return {};
}

/** The tab-separated rows that a query program prints. */
export async function queryRows(ctx: Context, [program = '', ...args]: readonly string[]): Promise<string[][]> {
  const { retcode, stdout, stderr } = await runProgram([which(program) ?? program, ...args], { signal: ctx.signal });
  if (retcode !== 0)
    throw new CommandError(`${program} could not read the package database: ${stderr.toString().trim()}`);
  return stdout
    .toString('utf8')
    .split('\n')
    .filter(Boolean)
    .map((line) => line.split('\t'));
}

const listing = {
  versions_as_list: p.bool('Give a list of versions for each package, not one text').default(false),
  removed: p.bool('List packages that were removed but not purged').default(false),
  purge_desired: p.bool('List only installed packages that are marked for purging').default(false),
  use_context: p.bool('Reuse what this job has already read').default(true),
  attr: p.unsupported('Only versions are listed.'),
  kwargs: p.extra('Options for installing, which do not affect a query'),
};

/** The functions that every package provider has. */
export function queryFunctions(database: PackageDatabase): FunctionTable {
  const versionsByName = async (ctx: Context, a: Args<typeof listing>): Promise<Map<string, string[]>> => {
    const known = ctx.memo.of(snapshot);
    if (!known.packages || !a.use_context) known.packages = database.read(ctx);
    const wanted = a.removed ? ['removed'] : a.purge_desired ? ['purge_desired'] : ['installed', 'purge_desired'];
    const versions = new Map<string, string[]>();
    for (const { name, version, status } of await known.packages) {
      if (wanted.includes(status))
        versions.set(name, [...new Set([...(versions.get(name) ?? []), version])].sort(database.compare));
    }
    return versions;
  };
  const present = (versions: string[] | undefined, asList: boolean): Value =>
    asList ? (versions ?? []) : (versions?.join(',') ?? '');
  return {
    list_pkgs: defineFunction({
      summary: 'List the installed packages with their versions.',
      params: listing,
      run: async (a, ctx) =>
        new Dict(Array.from(await versionsByName(ctx, a), ([name, all]) => [name, present(all, a.versions_as_list)])),
    }),
    version: defineFunction({
      summary: "Give a package's installed version, or '' if it has none. Several names or a glob give a mapping.",
      params: { names: p.rest("The packages' names"), ...listing },
      examples: ["salt '*' pkg.version openssl"],
      run: async (a, ctx) => {
        const [installed, names] = [await versionsByName(ctx, a), a.names.map(str)];
        const expanded = names.flatMap((name) =>
          name.includes('*') ? [...installed.keys()].filter((other) => fnmatch(other, name)) : [name],
        );
        const found = new Dict(expanded.map((name) => [name, present(installed.get(name), a.versions_as_list)]));
        return names.length === 1 && !names[0]?.includes('*') ? ([...found.values()][0] ?? '') : found;
      },
    }),
    version_cmp: defineFunction({
      summary: 'Give -1, 0 or 1 as the first version is older than, the same as or newer than the second.',
      params: {
        pkg1: p.str('A version'),
        pkg2: p.str('Another version'),
        ignore_epoch: p.bool('Leave out the epochs').default(false),
        kwargs: listing.kwargs,
      },
      run: (a) => {
        const compared = (version: string): string => (a.ignore_epoch ? version.replace(/^\d+:/, '') : version);
        return Math.sign(database.compare(compared(a.pkg1), compared(a.pkg2)));
      },
    }),
  };
}
