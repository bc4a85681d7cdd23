import type { Opts } from '../../../config/opts.js';
import { messageOf } from '../../../core/errors.js';
import type { Logger } from '../../../core/logger.js';
import type { ModuleFile } from '../../../tree/extensions/contract/files.js';
import { ModuleProcess } from '../../../tree/extensions/module-process.js';
import { Dict, dict, sequenceOf } from '../../../value/value.js';

/** Adds what each grain module gives, so that the next sees it. One that fails, crashes or hangs is logged and left out. */
export async function addCustomGrains(
  files: readonly ModuleFile[],
  grains: Dict,
  { opts, log, overlay }: { readonly opts: Opts; readonly log: Logger; readonly overlay: (part: Dict) => void },
): Promise<void> {
  const modules = new ModuleProcess(opts, log);
  for (const { path, label } of files) {
    try {
      const parts = await modules.run('grains', dict({ path, grains }), opts.get('custom_grains_timeout'));
      for (const part of sequenceOf(parts) ?? []) if (part instanceof Dict) overlay(part);
    } catch (error) {
      log.error(`${label} gave no grains: ${messageOf(error)}`);
    }
  }
  modules.close();
}
