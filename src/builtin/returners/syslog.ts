import { ArgumentError, CommandError } from '../../core/errors.js';
import { runProgram } from '../../core/process.js';
import { str } from '../../value/repr.js';
import { sequenceOf } from '../../value/value.js';
import { jsonLine, type Returner, type Setting, textSetting } from './returner.js';

/** A longer result is split into several messages, as a datagram has a limit. */
const MESSAGE_BYTES = 128 * 1024;

/** Turns `LOG_INFO` into `info`. `logger` refuses a word that is no facility or level. */
function wordOf(setting: Setting, name: string, fallback: string): string {
  const constant = textSetting(setting, name) ?? fallback;
  if (!/^LOG_\w+$/.test(constant)) throw new ArgumentError(`'${name}' must be a name such as ${fallback}`);
  return constant.slice('LOG_'.length).toLowerCase();
}

export const returner: Returner = {
  section: 'syslog',
  writeResult: async (result, setting, { opts, signal }) => {
    const options = sequenceOf(setting('options'))?.map(str) ?? [];
    // Node cannot reach a Unix datagram socket, and util-linux's `logger` can.
    const { retcode, stderr } = await runProgram(
      [
        'logger',
        `--priority=${wordOf(setting, 'facility', 'LOG_USER')}.${wordOf(setting, 'level', 'LOG_INFO')}`,
        `--tag=${textSetting(setting, 'tag') ?? `salt-${opts.role}`}`,
        `--size=${MESSAGE_BYTES}`,
        '--socket-errors=on',
        ...(options.includes('LOG_PID') ? [`--id=${process.pid}`] : []),
      ],
      { stdin: `${jsonLine(result)}\n`, env: process.env, signal },
    );
    if (retcode !== 0) throw new CommandError(stderr.toString().trim());
  },
};
