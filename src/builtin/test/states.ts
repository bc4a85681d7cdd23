import { randomInt } from 'node:crypto';
import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, Param, type Params, p } from '../../plugin/params.js';
import {
  defineState,
  failed,
  impossible,
  type Plan,
  pending,
  type Report,
  type StateDefinition,
  type StateSpec,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { traverse } from '../../value/lookup.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy, typeName, type Value } from '../../value/value.js';

const name = p.any('Any text');
const comment = p.any('The comment to report').default(null);

function pretendedChanges(): Dict {
  return dict({ testing: dict({ old: 'Unchanged', new: 'Something pretended to change' }) });
}

function text(value: Value, fallback: string): string {
  return Array.isArray(value) ? value.map(str).join('\n') : str(value ?? fallback);
}

function always(report: Report, predicted: Report = report): Plan {
  return { predicted, apply: () => report };
}

/** Every test state reacts to a watched change in the same way. */
function testState<P extends Params>(definition: StateDefinition<P>): StateSpec {
  return {
    ...defineState({ toleratesUnknown: true, ...definition }),
    planWatch: (kwargs, _ctx, _site, triggers) => {
      const changes = kwargs.get('changes');
      return always({
        result: truthy(kwargs.get('result') ?? true),
        comment: text(kwargs.get('comment') ?? null, 'Watch statement fired.'),
        changes: changes instanceof Dict ? changes : changes === false ? new Dict() : watchedChanges(triggers),
      });
    },
  };
}

function watchedChanges(triggers: readonly string[]): Dict {
  return dict({ 'Requisites with changes': [...triggers] });
}

function choice(doc: string): Param<boolean | 'random'> {
  return new Param<boolean | 'random'>(doc, 'True | False | Random', (value) => {
    if (typeof value === 'boolean') return value;
    if (str(value).toLowerCase() === 'random') return 'random';
    throw new ArgumentError("must be either True, False, or 'Random'");
  }).default(true);
}

function decide(chosen: boolean | 'random'): boolean {
  return chosen === 'random' ? randomInt(2) === 1 : chosen;
}

const pillarParams = {
  name,
  present: p.strings('Keys that must exist').default(null),
  boolean: p.strings('Keys that must hold True or False').default(null),
  integer: p.strings('Keys that must hold a whole number').default(null),
  string: p.strings('Keys that must hold text').default(null),
  listing: p.strings('Keys that must hold a list').default(null),
  dictionary: p.strings('Keys that must hold a mapping').default(null),
  verbose: p.bool('Also list the keys that pass').default(false),
};

/** Each list of keys has the types that pass, and Salt's way to print the wanted type. */
const PILLAR_CHECKS = [
  ['present', undefined, 'None'],
  ['boolean', ['bool'], "<class 'bool'>"],
  ['integer', ['int', 'bool'], "<class 'int'>"],
  ['string', ['str'], "(<class 'str'>,)"],
  ['listing', ['list'], "<class 'list'>"],
  ['dictionary', ['dict'], "<class 'dict'>"],
] as const;

function checkPillar(a: Args<typeof pillarParams>, { pillar }: Context): Plan {
  if (PILLAR_CHECKS.every(([list]) => a[list].length === 0)) return impossible('No pillar keys were given to check.');
  const [faults, passes] = [new Map<string, string>(), new Map<string, string>()];
  for (const [list, types, shown] of PILLAR_CHECKS) {
    for (const key of a[list]) {
      const value = traverse(pillar, key) ?? null;
      if (value === null) faults.set(key, `Pillar key "${key}" is missing.\n`);
      else if (types?.every((type) => type !== typeName(value)))
        faults.set(key, `Pillar key "${key}" is not ${shown}.\n`);
      else passes.set(key, `- ${key} (${shown})\n`);
    }
  }
  const passed = a.verbose && passes.size > 0 ? ['Those keys passed the check:\n', ...passes.values()] : [];
  return (faults.size > 0 ? impossible : settled)([...faults.values(), ...passed].join(''));
}

export const states: StateTable = {
  nop: testState({
    summary: 'Do nothing. Useful as a point that other states require.',
    params: { name },
    plan: () => settled('Success!'),
  }),
  succeed_without_changes: testState({
    summary: 'Succeed and report no changes.',
    params: { name, comment },
    plan: (a) => settled(text(a.comment, 'Success!')),
  }),
  fail_without_changes: testState({
    summary: 'Fail and report no changes.',
    params: { name, comment },
    plan: (a) => always(failed(text(a.comment, 'Failure!')), failed("If we weren't testing, this would be a failure!")),
  }),
  succeed_with_changes: testState({
    summary: 'Succeed and report a change.',
    params: { name, comment },
    plan: (a) =>
      pending("If we weren't testing, this would be successful with changes", pretendedChanges(), () =>
        succeeded(text(a.comment, 'Success!'), pretendedChanges()),
      ),
  }),
  fail_with_changes: testState({
    summary: 'Fail and report a change.',
    params: { name, comment },
    plan: (a) =>
      pending("If we weren't testing, this would be failed with changes", pretendedChanges(), () =>
        failed(text(a.comment, 'Failure!'), pretendedChanges()),
      ),
  }),
  configurable_test_state: testState({
    summary: 'Report the given result, changes, comment and warnings.',
    toleratesUnknown: false,
    params: {
      name,
      changes: choice('Whether to report a change'),
      result: choice('Whether to succeed'),
      comment,
      warnings: p.strings('Warnings to report').default(null),
      allow_test_mode_failure: p.bool('Fail in a dry run too').default(false),
    },
    plan: (a, _, site) => {
      for (const warning of a.warnings) site.warn(warning);
      const changes = decide(a.changes) ? pretendedChanges() : new Dict();
      const foreseen = a.allow_test_mode_failure && a.result === false ? false : a.changes === false || null;
      return always(
        { result: decide(a.result), comment: text(a.comment, ''), changes },
        { result: foreseen, comment: text(a.comment, '') || 'This is a test', changes },
      );
    },
  }),
  show_notification: testState({
    summary: 'Show a message as the comment of a state.',
    params: { name, text: p.any('The message') },
    plan: (a) => (truthy(a.text) ? settled(text(a.text, '')) : impossible('Missing required argument text.')),
  }),
  check_pillar: testState({
    summary: 'Fail unless pillar has the given keys, with values of the given types.',
    toleratesUnknown: false,
    params: pillarParams,
    plan: checkPillar,
  }),
};
