import { BUILTIN_SUBJECTS } from '../builtin/catalog.js';
import type { Subjects } from '../plugin/catalog.js';

/** Every subject of Saltpan's. `migrate` stands apart from builtin/, as it reads all the others. */
export const SUBJECTS: Subjects = {
  ...BUILTIN_SUBJECTS,
  migrate: { functions: () => import('./functions.js'), runners: () => import('./runners.js') },
};
