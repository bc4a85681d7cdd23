import { symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { withTemporaryFolder } from '../../core/temporary-folder.js';
import type { Context } from '../../plugin/context.js';
import { runTool, tryTool } from '../command/tool.js';
import { rpmDetails } from './details.js';
import type { AvailableVersions, Package, PackageManager } from './manager.js';
import { rowsOf } from './programs.js';
import { compareRpmVersions } from './versions.js';

export const FIELDS = '%{name}\t%{epoch}\t%{version}-%{release}\t%{arch}';
const FORMAT = ['--queryformat', `${FIELDS}\n`];
const RPM_QUERY = ['rpm', '--query', '--nodigest', '--nosignature'];
/** Without these settings rpm passes a file that has no signature at all. */
const CHECK_SIGNATURE = [
  'rpmkeys',
  '--checksig',
  '--define=_pkgverify_level signature',
  '--define=_pkgverify_flags 0x0',
];

export function packageOf(
  ctx: Context,
  [name = '', epoch = '', version = '', architecture]: readonly string[],
): Package {
  const native = architecture === 'noarch' || architecture === ctx.grains.get('osarch');
  return {
    name: native ? name : `${name}.${architecture}`,
    version: /^[1-9]/.test(epoch) ? `${epoch}:${version}` : version,
    status: 'installed',
  };
}

/** The epoch, if any, and the rest of a version. */
export function withEpoch(version: string): [epoch: string, rest: string] {
  const [, epoch = '', rest = ''] = /^(?:(\d+):)?(.*)$/.exec(version) ?? [];
  return [epoch, rest];
}

/** The name and, with its dot, the architecture if there is one. */
export function splitArchitecture(name: string): [name: string, architecture: string] {
  const [, base = name, architecture = ''] =
    /^(.*)(\.(?:i[3-6]86|x86_64|aarch64|ppc64le|s390x|noarch))$/.exec(name) ?? [];
  return [base, architecture];
}

export function oldestFirst(packages: Package[]): Package[] {
  return packages.sort((a, b) => compareRpmVersions(a.version, b.version));
}

/** Gathers each package's versions. Its candidate is the newest, unless another is `chosen`. */
export function offersIn(packages: Package[], chosen: ReadonlyMap<string, string>): Map<string, AvailableVersions> {
  const found = new Map<string, AvailableVersions>();
  for (const { name, version } of oldestFirst(packages)) {
    const versions = [...new Set([version, ...(found.get(name)?.versions ?? [])])];
    found.set(name, { candidate: chosen.get(name) ?? version, versions });
  }
  return found;
}

/** All that the installed packages with this capability provide. */
export async function providedBy(ctx: Context, capability: string): Promise<string[]> {
  return (await tryTool(ctx, [...RPM_QUERY, '--provides', '--whatprovides', '--', capability])).stdout.split('\n');
}

/** rpm expands wildcards and macros in a file's name, and `%(…)` runs a shell. */
function underPlainName<T>(path: string, use: (link: string) => Promise<T>): Promise<T> {
  return withTemporaryFolder('rpm', async (folder) => {
    const link = join(folder, 'package.rpm');
    await symlink(path, link);
    return use(link);
  });
}

/** What rpm itself does for every package manager that is built on it. */
export const rpmDatabase = {
  compare: compareRpmVersions,
  databaseFiles: ['/var/lib/rpm', '/usr/lib/sysimage/rpm'].flatMap((folder) =>
    ['rpmdb.sqlite', 'rpmdb.sqlite-wal', 'Packages', 'Packages.db'].map((name) => `${folder}/${name}`),
  ),
  archSeparator: '.',
  fileSuffix: '.rpm',
  overridesHolds: false,
  notHeld: '',
  keepsConfig: false,
  details: rpmDetails,
  async read(ctx): Promise<Package[]> {
    const rows = await rowsOf(ctx, [...RPM_QUERY, '--all', ...FORMAT]);
    return rows.filter(([name]) => name !== 'gpg-pubkey').map((row) => packageOf(ctx, row));
  },
  isProvided: async (ctx, name) => (await tryTool(ctx, [...RPM_QUERY, '--whatprovides', '--', name])).retcode === 0,
  async inspect(ctx, path): Promise<Package> {
    const query = [...RPM_QUERY, ...FORMAT, '--nomanifest', '--package'];
    const { retcode, stdout, stderr } = await underPlainName(path, (link) => tryTool(ctx, [...query, link]));
    if (retcode !== 0) throw new CommandError(`${path} cannot be read as an RPM package. ${stderr}`.trim());
    return packageOf(ctx, stdout.split('\t'));
  },
  isSigned: (ctx, path) =>
    underPlainName(path, async (link) => (await tryTool(ctx, [...CHECK_SIGNATURE, link])).retcode === 0),
  async owner(ctx, path): Promise<string> {
    // rpm would expand a macro in the path, and no escape works in all of its versions.
    if (path.includes('%')) {
      const rows = await rowsOf(ctx, [...RPM_QUERY, '--all', '--queryformat', '[%{filenames}\t%{=name}\n]']);
      return rows.find(([file]) => file === path)?.[1] ?? '';
    }
    const { retcode, stdout } = await tryTool(ctx, [...RPM_QUERY, '--queryformat', '%{name}\n', '--file', '--', path]);
    return retcode === 0 ? stdout.replace(/\n.*/s, '') : '';
  },
  files: async (ctx, name) => (await runTool(ctx, [...RPM_QUERY, '--list', '--', name])).match(/^\/.*/gm) ?? [],
} satisfies Partial<PackageManager>;
