import { flag, integerFrom, master, type OptionTable, own } from '../option.js';

export const AUTOMATION_OPTIONS = {
  runner_returns: master(flag, true, 'Store runner and wheel calls as jobs.'),
  runner_processes: own(master(integerFrom(1), 4, 'The most processes in which the master runs runners.')),
  runner_max_running: own(master(integerFrom(1), 256, 'The most runners and wheel functions in progress at once.')),
} satisfies OptionTable;
