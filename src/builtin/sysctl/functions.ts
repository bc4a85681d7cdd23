import { CommandError } from '../../core/errors.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { tryTool } from '../../system/command/tool.js';
import { readTextFile } from '../../system/files/text-file.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy } from '../../value/value.js';
import {
  assignKernelValue,
  defaultSysctlConfig,
  kernelValue,
  persistKernelValue,
  settingsIn,
  sysctlParams,
} from './settings.js';

const { name, value } = sysctlParams;

export const functions: FunctionTable = {
  default_config: defineFunction({
    summary: 'Give the file that kernel settings are saved in.',
    params: {},
    run: defaultSysctlConfig,
  }),
  show: defineFunction({
    summary: "Give all the kernel's settings, or those in a file.",
    params: { config_file: p.any('The file').default(false) },
    run: async ({ config_file }, ctx) =>
      new Dict(
        settingsIn(
          truthy(config_file) ? readTextFile(str(config_file)).text : (await tryTool(ctx, ['sysctl', '-a'])).stdout,
        ),
      ),
  }),
  get: defineFunction({
    summary: 'Give one kernel setting.',
    params: { name },
    examples: ["salt '*' sysctl.get net.ipv4.ip_forward"],
    run: (a) => {
      const found = kernelValue(a.name);
      if (found === undefined) throw new CommandError(`sysctl ${a.name} does not exist`);
      return found;
    },
  }),
  assign: defineFunction({
    summary: 'Change a kernel setting until the next boot.',
    params: { name, value },
    run: (a) => {
      assignKernelValue(a.name, a.value);
      return dict().set(a.name, a.value);
    },
  }),
  persist: defineFunction({
    summary: 'Change a kernel setting, and save it for later boots.',
    params: sysctlParams,
    run: async (a) =>
      (await persistKernelValue(a.name, a.value, a.config ?? defaultSysctlConfig())) ? 'Updated' : 'Already set',
  }),
};
