import { reviewConfig } from '../config/load.js';
import type { Role } from '../config/options/option.js';
import type { Opts } from '../config/opts.js';
import { silentLogger } from '../core/logger.js';
import { applyPlugins, namedPlugins } from '../tree/config-plugins.js';
import { filesNamed, PLUGIN_NOUNS, type PluginKind } from '../tree/extensions/contract/files.js';
import { stepsOf } from '../tree/render/renderers/pipeline.js';
import { VaultConfig } from '../tree/vault/config.js';
import { str } from '../value/repr.js';
import { Dict } from '../value/value.js';
import { blocker, type MigrationFinding, type MigrationFindings, warning } from './findings.js';
import type { Support } from './support.js';

/** By these names a profile is told from another mapping that has a `driver`. */
const SALT_SDB_DRIVERS = 'cache confidant consul couchdb etcd keyring memcached redis rest sqlite3 tism'.split(' ');

export interface CheckedConfig {
  /** Options that are at fault have their defaults here. */
  readonly opts: Opts;
  /** Records a finding against the line that sets an option. */
  readonly noteOption: (finding: MigrationFinding | undefined, option: string) => Promise<void>;
}

export async function checkConfig(role: Role, folder: string, findings: MigrationFindings): Promise<CheckedConfig> {
  const { opts, faults, warnings, placeOf } = await reviewConfig(role, folder, undefined, applyPlugins);
  const noteOption = async (finding: MigrationFinding | undefined, option: string | undefined): Promise<void> => {
    const place = finding && (await placeOf(option));
    findings.about(place?.file ?? opts.get('conf_file'))(finding, place?.line);
  };
  for (const { message, key } of faults) await noteOption(blocker('option', message), key?.toString());
  for (const { message, key } of warnings) await noteOption(warning('option', message), key?.toString());
  const lacking = VaultConfig.of(opts).unsupported();
  if (lacking) await noteOption(blocker('option', `In the settings of Vault, ${lacking}.`), 'vault');
  return { opts, noteOption };
}

/** Checks the external pillars, master tops, renderers and sdb drivers that a config names. */
export async function checkDataPlugins({ opts, noteOption }: CheckedConfig, support: Support): Promise<void> {
  const plugins = support.plugins[opts.role];
  const use = (kind: PluginKind, name: string, option: string, judge = plugins): void =>
    judge.judgeLater(kind, name, (finding) => noteOption(finding, option));
  for (const { option, table, name } of namedPlugins(opts)) {
    const { kind } = table;
    use(kind, name, option);
    if (plugins.judge(kind, name) || table.builtinNames.includes(name)) continue;
    if (filesNamed(kind, name, { opts, log: silentLogger }).length > 0) continue;
    const message = `The tree's ${PLUGIN_NOUNS[kind]} '${name}' is not synced yet. Run saltutil.sync_${kind} here first.`;
    await noteOption(warning('option', message), option);
  }
  for (const [name = ''] of stepsOf(opts.get('renderer'))) {
    use('renderers', name, 'renderer');
    // The master's choice is imposed on its minions.
    if (opts.role === 'master') use('renderers', name, 'renderer', support.plugins.minion);
  }
  for (const [name, profile] of opts.data) {
    const driver = profile instanceof Dict ? str(profile.get('driver') ?? '') : '';
    if (SALT_SDB_DRIVERS.includes(driver) || plugins.has('sdb', driver)) use('sdb', driver, str(name));
  }
}
