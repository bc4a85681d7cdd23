import type { Context } from '../../plugin/context.js';
import { explained, keywordsFor, perform } from '../../plugin/perform.js';
import { defineState, failed, impossible, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { toolFailure, tryTool } from '../../system/command/tool.js';
import { requireReadable } from '../../system/files/block-devices.js';
import { statOf } from '../../system/files/inspect.js';
import { which } from '../../system/which.js';
import { str } from '../../value/repr.js';
import { dict, type Value } from '../../value/value.js';
import { BLKID_FOUND_NOTHING, device, formatParams, readDevice, settingsOf, tuneParams } from './devices.js';

/** The device itself is read, since a cached answer or a failed look must never lead to formatting it. */
async function fileSystemOn(ctx: Context, path: string): Promise<string> {
  const result = await tryTool(ctx, ['blkid', '-p', '-o', 'value', '-s', 'TYPE', path]);
  if (result.retcode !== 0 && (result.retcode !== BLKID_FOUND_NOTHING || result.stderr !== ''))
    throw toolFailure('blkid', result);
  if (result.stdout === '') await requireReadable(ctx, path);
  return result.stdout;
}

/** A reading of `blockdev`, in the terms of the argument that sets it. */
function shown(name: string, reading: Value = null): string {
  return str(name.endsWith('ahead') ? reading : (reading === '1') === (name === 'read-only'));
}

export const states: StateTable = {
  formatted: defineState({
    summary: 'Make sure that a device has a file system of this type. One of another type is destroyed.',
    params: { name: device, ...formatParams },
    plan: async (a, ctx) => {
      const { name, fs_type } = a;
      if (!statOf(name)) return impossible(`${name} does not exist`);
      // `mkfs` has three names for what blkid calls vfat.
      const type = ['fat', 'msdos'].includes(fs_type) ? 'vfat' : fs_type;
      const old = await fileSystemOn(ctx, name);
      if (old === type) return settled(`${name} already formatted with ${fs_type}`);
      if (!which(`mkfs.${fs_type}`)) return impossible(`Invalid fs_type: ${fs_type}`);
      return pending(`Changes to ${name} will be applied `, dict(), async () => {
        const failure = `Failed to format ${name}: `;
        await explained(failure, perform(ctx, 'disk.format', [name], keywordsFor(formatParams, a)));
        const made = await fileSystemOn(ctx, name);
        const changes = dict({ new: made, old });
        if (made === type) return succeeded(`${name} has been formatted with ${fs_type}`, changes);
        return failed(`${failure}blkid calls its new file system '${made}', so fs_type must say that`, changes);
      });
    },
  }),
  tuned: defineState({
    summary: 'Make sure that a block device has these settings. They last until the next boot.',
    params: { name: device, ...tuneParams },
    plan: async (a, ctx) => {
      const { name } = a;
      if (!statOf(name)?.isBlockDevice())
        return impossible(`Changes to ${name} cannot be applied. Not a block device.`);
      const before = await readDevice(ctx, name, []);
      const settings = settingsOf(a).filter(({ reading, wanted }) => before.get(reading) !== wanted);
      const correct = `Block device ${name} already in correct state`;
      if (settings.length === 0) return settled(correct);
      return pending(`Changes to ${name} will be applied `, dict(), async () => {
        await perform(
          ctx,
          'disk.tune',
          [name],
          dict(Object.fromEntries(settings.map((one) => [one.name, a[one.name]]))),
        );
        // The kernel rounds some values, so the changes are read back.
        const [after, changes] = [await readDevice(ctx, name, []), dict()];
        for (const { name: key, reading } of settings) {
          const [old, now] = [shown(key, before.get(reading)), shown(key, after.get(reading))];
          if (old !== now) changes.set(key, `Changed from ${old} to ${now}`);
        }
        return succeeded(changes.size > 0 ? `Block device ${name} successfully modified ` : correct, changes);
      });
    },
  }),
};
