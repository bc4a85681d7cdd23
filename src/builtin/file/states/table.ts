import type { StateTable } from '../../../plugin/state.js';
import { textStates } from './add-text.js';
import { cacheStates } from './cache.js';
import { decode } from './decode.js';
import { directory } from './directory.js';
import { editStates } from './edits.js';
import { hardlink, symlink } from './links.js';
import { managed } from './managed.js';
import { mknod } from './mknod.js';
import { patch } from './patch.js';
import { presenceStates } from './presence.js';
import { recurse } from './recurse.js';
import { relocationStates } from './relocate.js';
import { retention_schedule } from './retention.js';
import { serialize } from './serialize.js';
import { tidyStates } from './tidy.js';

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
  ...tidyStates,
  ...cacheStates,
};
