import type { Value } from '../value/value.js';
import { API_OPTIONS } from './options/api.js';
import { AUTOMATION_OPTIONS } from './options/automation.js';
import { CUSTOM_OPTIONS } from './options/custom.js';
import { FILE_OPTIONS } from './options/files.js';
import { GIT_OPTIONS } from './options/git.js';
import { JOB_OPTIONS } from './options/jobs.js';
import { NETWORK_OPTIONS } from './options/network.js';
import { fromLiteral, type Option, type OptionTable, type Role } from './options/option.js';
import { OUTPUT_OPTIONS } from './options/output.js';
import { PROCESS_OPTIONS } from './options/process.js';
import { SECURITY_OPTIONS } from './options/security.js';
import { STATE_OPTIONS } from './options/states.js';

/**
 * Every option that the product reads, under its heading in the manual. To implement one more of Salt's, add its row
 * to an area and delete its name from `options/refused.ts`, `absent.ts` or `ignored.ts`.
 */
export const OPTION_AREAS = {
  'Paths, identity and logs': PROCESS_OPTIONS,
  Network: NETWORK_OPTIONS,
  'Keys and access': SECURITY_OPTIONS,
  'Jobs, grains and the mine': JOB_OPTIONS,
  'Files and pillar': FILE_OPTIONS,
  'Git and external pillar': GIT_OPTIONS,
  'States and templates': STATE_OPTIONS,
  'Runners, events and schedules': AUTOMATION_OPTIONS,
  "A tree's own modules": CUSTOM_OPTIONS,
  'salt-api and external authentication': API_OPTIONS,
  Output: OUTPUT_OPTIONS,
} satisfies Record<string, OptionTable>;

type Areas = typeof OPTION_AREAS;
export type OptionName = { [Area in keyof Areas]: keyof Areas[Area] }[keyof Areas];

/** An option's value as the program uses it. */
export type OptionValue<Name extends OptionName> = Name extends unknown
  ? {
      [Area in keyof Areas]: Areas[Area] extends Record<Name, Option<infer T>> ? T : never;
    }[keyof Areas]
  : never;

/** The options whose values have this type. */
export type OptionOf<T> = { [Name in OptionName]: OptionValue<Name> extends T ? Name : never }[OptionName];

export const OPTIONS: ReadonlyMap<string, Option> = new Map(
  Object.values<OptionTable>(OPTION_AREAS).flatMap((area) => Object.entries(area)),
);

/** A role that lacks the option gets the other's default: a master runs functions for pillar, and a minion can be its own master. */
export function defaultOf(name: string, role: Role): Value {
  const defaults = OPTIONS.get(name)?.defaults;
  if (!defaults) throw new Error(`the option '${name}' is not in the table of options`);
  return fromLiteral((role in defaults ? defaults[role] : (defaults.master ?? defaults.minion)) ?? null);
}
