import { reviewConfig } from '../config/load.js';
import type { Role } from '../config/options/option.js';
import type { Opts } from '../config/opts.js';
import { pipeFaults } from '../tree/render/renderers/pipeline.js';
import { blocker, type MigrationFinding, type MigrationFindings, warning } from './findings.js';

export interface CheckedConfig {
  /** Options that are at fault have their defaults here. */
  readonly opts: Opts;
  /** Records a finding against the line that sets an option. */
  readonly noteOption: (finding: MigrationFinding | undefined, option: string) => Promise<void>;
}

export async function checkConfig(role: Role, folder: string, findings: MigrationFindings): Promise<CheckedConfig> {
  const { opts, faults, warnings, placeOf } = await reviewConfig(role, folder);
  const noteOption = async (finding: MigrationFinding | undefined, option: string | undefined): Promise<void> => {
    const place = finding && (await placeOf(option));
    findings.about(place?.file ?? opts.get('conf_file'))(finding, place?.line);
  };
  for (const { message, key } of faults) await noteOption(blocker('option', message), key?.toString());
  for (const { message, key } of warnings) await noteOption(warning('option', message), key?.toString());
  for (const fault of pipeFaults(opts.get('renderer'))) await noteOption(blocker('renderer', fault), 'renderer');
  return { opts, noteOption };
}
