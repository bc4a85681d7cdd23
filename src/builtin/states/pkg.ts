import type { StateTable } from '../../plugin/state.js';
import { group_installed } from './pkg/group.js';
import { held, unheld } from './pkg/held.js';
import { installed } from './pkg/installed.js';
import { removal } from './pkg/removed.js';
import { latest, uptodate } from './pkg/upgraded.js';

export const states: StateTable = {
  installed,
  latest,
  removed: removal('remove', 'Make sure that packages are not installed.'),
  purged: removal('purge', 'Make sure that packages are not installed and, with apt, have left no config files.'),
  uptodate,
  group_installed,
  held,
  unheld,
};
