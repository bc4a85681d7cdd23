import type { StateTable } from '../../../plugin/state.js';
import { downloaded } from './downloaded.js';
import { group_installed } from './group.js';
import { held, unheld } from './held.js';
import { installed } from './installed.js';
import { removal } from './removed.js';
import { latest, uptodate } from './upgraded.js';

export const states: StateTable = {
  installed,
  downloaded,
  latest,
  removed: removal('remove', 'Make sure that packages are not installed.'),
  purged: removal('purge', 'Make sure that packages are not installed and, with apt, have left no config files.'),
  uptodate,
  group_installed,
  held,
  unheld,
};
