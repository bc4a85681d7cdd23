import type { StateTable } from '../../plugin/state.js';
import { textStates } from './file/add-text.js';
import { cacheStates } from './file/cache.js';
import { decode } from './file/decode.js';
import { directory } from './file/directory.js';
import { editStates } from './file/edits.js';
import { housekeepingStates } from './file/housekeeping.js';
import { hardlink, symlink } from './file/links.js';
import { managed } from './file/managed.js';
import { mknod } from './file/mknod.js';
import { patch } from './file/patch.js';
import { presenceStates } from './file/presence.js';
import { recurse } from './file/recurse.js';
import { relocationStates } from './file/relocate.js';
import { retention_schedule } from './file/retention.js';
import { serialize } from './file/serialize.js';

export const states: StateTable = {
  managed,
  directory,
  recurse,
  symlink,
  hardlink,
  serialize,
  decode,
  patch,
  mknod,
  retention_schedule,
  ...presenceStates,
  ...relocationStates,
  ...editStates,
  ...textStates,
  ...housekeepingStates,
  ...cacheStates,
};
