import { reviewConfig } from '../config/load.js';
import type { Role } from '../config/options/option.js';
import type { Opts } from '../config/opts.js';
import { applyPlugins } from '../tree/config-plugins.js';
import { pipeFaults } from '../tree/render/renderers/pipeline.js';
import { SDB_DRIVERS } from '../tree/sdb/drivers.js';
import { VaultConfig } from '../tree/vault/config.js';
import { str } from '../value/repr.js';
import { Dict } from '../value/value.js';
import { blocker, type MigrationFinding, type MigrationFindings, warning } from './findings.js';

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
  for (const fault of pipeFaults(opts.get('renderer'))) await noteOption(blocker('renderer', fault), 'renderer');
  for (const [name, profile] of opts.data) {
    const driver = profile instanceof Dict ? str(profile.get('driver') ?? '') : '';
    const fault = SALT_SDB_DRIVERS.includes(driver) && SDB_DRIVERS.fault(driver);
    if (fault) await noteOption(blocker('option', `The sdb profile '${str(name)}' ${fault}`), str(name));
  }
  const lacking = VaultConfig.of(opts).unsupported();
  if (lacking) await noteOption(blocker('option', `In the settings of Vault, ${lacking}.`), 'vault');
  return { opts, noteOption };
}
