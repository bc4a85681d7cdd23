import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { flag, runTool, type ToolResult, toolFailure, tryTool } from '../command/tool.js';
import { DnfCommands, operandOf, packagesIn, readGroup } from './dnf.js';
import type { AvailableVersions, PackageChoice, PackageManager } from './manager.js';
import { offersIn } from './rpm.js';

const YUM = ['yum', '--quiet', '--assumeyes'];

const commands = new DnfCommands({
  program: 'yum',
  liftExcludes: (which) => `--disableexcludes=${which}`,
  // yum never installs weak dependencies.
  weakDependencies: () => [],
  holds: async (ctx, _installed, full) => (await locks(ctx)).map(([lock, name]) => (full ? lock : name)),
});
const manager = commands.manager();

/** yum 3 writes a lock as `epoch:name-version-release.*`, and the dnf that took its name as dnf does. */
async function locks(ctx: Context): Promise<[lock: string, name: string][]> {
  const result = await tryTool(ctx, [...YUM, 'versionlock', 'list']);
  if (result.retcode !== 0 && !/No such command/.test(result.stderr + result.stdout)) throw toolFailure('yum', result);
  const lines = result.stdout.matchAll(/^(?:\d+:)?([^!\s]+)-[^\s-]+-[^\s-]+\.\*$/gm);
  return Array.from(lines, ([lock, name = '']) => [lock, name]);
}

/** yum 3, for machines without dnf. It has no `repoquery`, and its `install` never downgrades. */
export const yum: PackageManager = {
  ...manager,
  async offers(ctx, names, options): Promise<Map<string, AvailableVersions>> {
    const result = await tryTool(ctx, [...YUM, ...commands.repoFlags(options), '--showduplicates', 'list', ...names]);
    if (result.retcode !== 0 && !/No matching Packages/.test(result.stderr)) throw toolFailure('yum', result);
    return offersIn(packagesIn(ctx, /^Available Packages.*/ms.exec(result.stdout)?.[0] ?? ''), new Map());
  },
  async install(ctx, packages, options): Promise<ToolResult> {
    const installed = options.downgrade ? await manager.read(ctx) : [];
    const isOlder = ({ name, version }: PackageChoice): boolean =>
      installed.some((have) => have.name === name && manager.compare(version ?? have.version, have.version) < 0);
    const [older, rest] = [packages.filter(isOlder), packages.filter((choice) => !isOlder(choice))];
    if (older.length === 0) return manager.install(ctx, packages, options);
    const result = await commands.change(ctx, 'downgrade', older.map(operandOf), options);
    return result.retcode === 0 && rest.length > 0 ? manager.install(ctx, rest, options) : result;
  },
  async groupLists(ctx, name, options): Promise<Map<string, string[]>> {
    const { stdout } = await tryTool(ctx, [...YUM, ...commands.repoFlags(options), 'groupinfo', name]);
    // A mark before a member says how it was or would be installed.
    return readGroup(stdout.replace(/^( +)[=+-]/gm, '$1'));
  },
  async setHolds(ctx, names, held): Promise<void> {
    const operands = held ? names : (await locks(ctx)).flatMap(([lock, name]) => flag(lock, names.includes(name)));
    await runTool(ctx, [...YUM, 'versionlock', held ? 'add' : 'delete', ...operands]).catch((error: unknown) => {
      if (!/No such command/.test(String(error))) throw error;
      throw new CommandError('Cannot proceed, yum-plugin-versionlock is not installed.');
    });
  },
};
