/** The requisites that order states, from the weakest to the strongest pull on a state's place in the run. */
export const ORDERING_REQUISITES = [
  'onfail',
  'onfail_any',
  'onfail_all',
  'require',
  'require_any',
  'onchanges',
  'onchanges_any',
  'watch',
  'watch_any',
  'prereq',
] as const;

export type RequisiteKind = (typeof ORDERING_REQUISITES)[number];

/** Lists of other states that `extend` adds to instead of replacing. */
export const REQUISITES: ReadonlySet<string> = new Set([...ORDERING_REQUISITES, 'listen']);

/** The requisites that can be written as `<kind>_in` on the state at the other end. */
export const REVERSIBLE_REQUISITES: readonly RequisiteKind[] = ['require', 'watch', 'onfail', 'onchanges', 'prereq'];

/** Every argument whose value is a list of other states. */
export const REFERENCE_LISTS: ReadonlySet<string> = new Set([
  ...REQUISITES,
  ...REVERSIBLE_REQUISITES.map((kind) => `${kind}_in`),
  'listen_in',
  'use',
  'use_in',
]);

/** What any state accepts. The engine acts on these, and a state function gets only those it declares. */
export const GLOBAL_ARGUMENTS: ReadonlySet<string> = new Set([
  ...REFERENCE_LISTS,
  'aggregate',
  'check_cmd',
  'cmd_opts_exclude',
  'creates',
  'failhard',
  'fire_event',
  'force_reload_modules',
  'fun',
  'names',
  'no_log',
  'onfail_stop',
  'onlyif',
  'order',
  'parallel',
  'provider',
  'reload_grains',
  'reload_modules',
  'reload_pillar',
  'retry',
  'runas',
  'runas_password',
  'saltenv',
  'state',
  'umask',
  'unless',
]);
