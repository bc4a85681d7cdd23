import { reviewConfig } from '../config/load.js';
import type { Role } from '../config/options/option.js';
import type { Opts } from '../config/opts.js';
import { pipeFaults } from '../tree/render/renderers/pipeline.js';
import { blocker, type Findings, type Verdict, warning } from './findings.js';

export interface CheckedConfig {
  /** With defaults in the place of the options that are at fault. */
  readonly opts: Opts;
  /** Records a verdict against the line that sets an option. */
  readonly noteOption: (verdict: Verdict | undefined, option: string) => Promise<void>;
}

export async function checkConfig(role: Role, folder: string, findings: Findings): Promise<CheckedConfig> {
  const { opts, faults, warnings, placeOf } = await reviewConfig(role, folder);
  const noteOption = async (verdict: Verdict | undefined, option: string | undefined): Promise<void> => {
    const place = verdict && (await placeOf(option));
    findings.about(place?.file ?? opts.get('conf_file'))(verdict, place?.line);
  };
  for (const { message, key } of faults) await noteOption(blocker('option', message), key?.toString());
  for (const { message, key } of warnings) await noteOption(warning('option', message), key?.toString());
  for (const fault of pipeFaults(opts.get('renderer'))) await noteOption(blocker('renderer', fault), 'renderer');
  return { opts, noteOption };
}
