import { moduleOf } from '../plugin/catalog.js';
import { REFERENCE_LISTS, REQUISITES } from '../tree/state/keywords.js';
import { isGlob } from '../value/glob.js';
import { blocker, type MigrationFinding, warning } from './findings.js';
import type { OutlineEntry } from './outline.js';
import { COMPUTED, couldSpell } from './sketch.js';
import type { NoteAt } from './values.js';

interface Reference {
  readonly list: string;
  readonly module: string;
  readonly target: string;
  readonly offset: number;
  readonly note: NoteAt;
}

/** Gathers the states of all environments, and then finds the requisites that name none of them. */
export class DeclaredStates {
  /** The IDs and names of each state module. A module that a template computes is under ''. */
  readonly #names = new Map<string, Set<string>>();
  readonly #references: Reference[] = [];
  readonly #included = new Set<string>();
  /** The states that the tree uses, such as `pkg.held`. */
  readonly states = new Set<string>();
  #isWhole = true;
  /** Only a fleet from before Salt 3008 can be relying on a tree with these faults. Undefined is an unknown fleet. */
  hasOlderMinions: boolean | undefined;

  uses(module: string): boolean {
    return this.#names.has(module);
  }

  add(id: string, state: string, { children }: OutlineEntry, note: NoteAt): void {
    const module = moduleOf(state).includes(COMPUTED) ? '' : moduleOf(state);
    this.states.add(state);
    const names = this.#names.get(module) ?? new Set();
    this.#names.set(module, names.add(id));
    for (const { key, value, children: items } of children) {
      const argument = key?.text ?? '';
      if (argument === 'name') names.add(value?.text ?? COMPUTED);
      if (argument === 'names') {
        if (value || items.length === 0) names.add(COMPUTED);
        for (const item of items) names.add((item.key ?? item.value)?.text ?? COMPUTED);
      }
      if (!REQUISITES.has(argument) || argument === 'listen') continue;
      for (const { key: type, value: target, offset } of items) {
        if (target)
          this.#references.push({ list: argument, module: type?.text ?? 'id', target: target.text, offset, note });
      }
    }
  }

  include(sls: string): void {
    this.#included.add(sls);
  }

  /** Records that the tree has a file whose states cannot be read off. */
  addUnread(): void {
    this.#isWhole = false;
  }

  /** `files` are the names of the trees' files. An include that is not among them comes from a tree that was not read. */
  check(files: ReadonlySet<string>): void {
    const isHere = (sls: string): boolean =>
      /^\.|[\ue000*]/.test(sls) || ['.sls', '/init.sls'].some((end) => files.has(sls.replaceAll('.', '/') + end));
    const isWhole = this.#isWhole && [...this.#included].every(isHere);
    const tests = new Map(Array.from(this.#names, ([module, names]) => [module, testOf(names)]));
    for (const { list, module, target, offset, note } of this.#references) {
      if (module === 'sls' || `${module}${target}`.includes(COMPUTED) || isGlob(target)) continue;
      const candidates = module === 'id' ? [...tests.values()] : [tests.get(module), tests.get('')];
      if (candidates.some((test) => test?.(target))) continue;
      const written = module === 'id' ? target : `${module}: ${target}`;
      const message = `The ${list} '${written}' names no state. Salt 3006 fails only this state; 3008 and Saltpan run none.`;
      note(
        isWhole ? this.#fault(message) : warning('state', `${message} It may be among states that were not read.`),
        offset,
      );
    }
  }

  /** Finds a requisite that stands beside a state, where it should be among its arguments. */
  checkMisplaced({ children }: OutlineEntry, note: NoteAt): void {
    for (const { key, offset } of children) {
      if (!key || !REFERENCE_LISTS.has(key.text)) continue;
      const advice = `Write it as '- ${key.text}:' under the state. Salt 3006 ignores it here; 3008 and Saltpan run no state.`;
      // Unlike a name that seems to be missing, this is certain to stop the run, whatever the templates do.
      const finding = this.hasOlderMinions === false ? warning : blocker;
      note(finding('state', `The ${key.text} is not among a state's arguments. ${advice}`), offset);
    }
  }

  #fault(message: string): MigrationFinding {
    return (this.hasOlderMinions ? blocker : warning)('state', message);
  }
}

function testOf(names: ReadonlySet<string>): (target: string) => boolean {
  const computed = [...names].filter((name) => name.includes(COMPUTED)).map(couldSpell);
  return (target) => names.has(target) || computed.some((matches) => matches(target));
}
