import { errorCode, isExplained } from '../../../core/errors.js';
import { isNoRoom } from '../../../core/full-disk.js';
import { mustBe, Param, p } from '../../../plugin/params.js';
import { bytesOf } from '../../../protocol/codec.js';
import { dict, type Value } from '../../../value/value.js';
import type { Refusals } from '../../auth/refusals.js';
import { type MinionRoutes, minionRoute } from '../../auth/route.js';
import type { Uploads } from './uploads.js';

const LONGEST_UPLOAD_NAME = 64;

function toBytes(value: Value): Uint8Array {
  const bytes = bytesOf(value);
  if (bytes === undefined) throw mustBe('bytes', value);
  return bytes;
}

function toUploadName(value: Value): string {
  if (typeof value === 'string' && value.length <= LONGEST_UPLOAD_NAME) return value;
  throw mustBe('a short name', value);
}

/**
 * The route of `cp.push`. A stock minion takes anything but False for success, so only ours is told the cause of a
 * refusal.
 */
export function uploadRoutes(uploads: Uploads, refusals: Refusals): MinionRoutes {
  const fields = {
    path: p.any("The file's path, as a list of components"),
    loc: p.int("The chunk's offset"),
    data: new Param('The chunk', 'bytes', toBytes),
    size: p.int("The file's length").default(0),
    upload: new Param('A random name for this push', 'text', toUploadName).optional(),
    sha256: p.str('The hash of the whole file, on the last chunk').optional(),
  };
  return {
    _file_recv: minionRoute(fields, async (who, chunk) => {
      try {
        await uploads.receive(who.id, chunk);
        return true;
      } catch (error) {
        if (!isExplained(error)) throw error;
        refusals.note('upload', `A file pushed by ${who.id} was refused: ${error.message}.`, { minion: who.id });
        return chunk.upload === null ? false : dict({ error: describe(error) });
      }
    }),
  };
}

/** The operating system's messages hold the master's paths, which are not the minion's business. */
function describe(error: Error): string {
  const code = errorCode(error);
  if (code === undefined) return error.message;
  if (isNoRoom(error))
    return `the master's disk is ${code === 'ENOSPC' || code === 'EDQUOT' ? 'full' : 'read-only'}, where it has its cachedir`;
  return code === 'EISDIR' ? 'that path is a folder on the master' : `the master could not write the file (${code})`;
}
