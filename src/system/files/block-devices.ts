import { open } from 'node:fs/promises';
import { CommandError, messageOf } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { runTool } from '../command/tool.js';
import { statOf } from './inspect.js';

/** Signatures lie within this many bytes of a device's start or end. */
const EDGE = 2 ** 20;

/** blkid, mdadm and LVM find nothing on a device that they cannot read, which must not pass for a blank one. */
export async function requireReadable(ctx: Context, path: string): Promise<void> {
  if (!statOf(path)?.isBlockDevice()) return;
  const size = Number(await runTool(ctx, ['blockdev', '--getsize64', path]));
  const unreadable = (reason: string): CommandError =>
    new CommandError(`${path} cannot be read, so it is not taken for blank: ${reason}`);
  if (size === 0) throw unreadable('its size is 0');
  try {
    const device = await open(path);
    try {
      const buffer = Buffer.alloc(EDGE);
      for (const start of [0, Math.max(size - EDGE, 0)]) {
        // A read that meets a fault stops short of it, and only the next one fails.
        for (let at = start, last = 1; last > 0 && at < start + EDGE; at += last)
          last = (await device.read(buffer, 0, start + EDGE - at, at)).bytesRead;
      }
    } finally {
      await device.close();
    }
  } catch (error) {
    throw unreadable(messageOf(error));
  }
}
