import { open } from 'node:fs/promises';
import { CommandError } from '../../core/errors.js';
import type { Dict } from '../../value/value.js';
import { jsonLine, type Returner, type Setting, textSetting } from './returner.js';

/** The lines go in one write, so that those of a daemon and of `salt-call` never mix. */
async function append(entries: readonly Dict[], setting: Setting): Promise<void> {
  const path = textSetting(setting, 'filename') ?? '/var/log/salt/events';
  const bytes = Buffer.from(entries.map((entry) => `${jsonLine(entry)}\n`).join(''));
  const file = await open(path, 'a', 0o640);
  try {
    const { bytesWritten } = await file.write(bytes);
    if (bytesWritten === bytes.length) return;
    await file.truncate((await file.stat()).size - bytesWritten);
    throw new CommandError(`The disk of ${path} is full`);
  } finally {
    await file.close();
  }
}

export const returner: Returner = {
  section: 'rawfile_json',
  writeResult: (result, setting) => append([result], setting),
  writeEvents: append,
};
