import { moduleOf } from '../plugin/catalog.js';
import { templateEngineFault } from '../tree/render/templates.js';
import { COMMAND_OPTIONS } from '../tree/state/conditions.js';
import { GLOBAL_ARGUMENTS, REFERENCE_LISTS } from '../tree/state/keywords.js';
import { reactingState } from '../tree/state/mod-watch.js';
import { blocker, type MigrationFinding, unjudged } from './findings.js';
import { childNamed, knownValue, type OutlineEntry } from './outline.js';
import type { DeclaredStates } from './requisites.js';
import { checkUseOfSalt } from './salt-itself.js';
import { COMPUTED, shown } from './sketch.js';
import { type Callable, judgeKeyword, type Names, type Support } from './support.js';
import { changedToBoolean, type NoteAt } from './values.js';

const DOTTED = /^\w+\.\w+$/;

export interface StateReader {
  readonly support: Support;
  readonly declared: DeclaredStates;
  readonly note: NoteAt;
  /** A callback for the paths that states render as templates. They may hold COMPUTED, and end in `*` for a folder. */
  readonly onTemplate: (path: string) => void;
}

interface Declared {
  readonly name: string;
  readonly entry: OutlineEntry;
}

/** Checks the states of an SLS file. In a macro, which may write anything, only what is plainly a state counts. */
export function checkStates(entries: readonly OutlineEntry[], reader: StateReader, inMacro = false): void {
  for (const entry of entries) {
    const id = entry.key?.text;
    if (id === 'include') for (const { value } of entry.children) reader.declared.include(value?.text ?? COMPUTED);
    if (id === undefined || id === 'include' || id === 'exclude' || id.startsWith('__')) continue;
    if (id === 'extend') {
      checkStates(entry.children, reader, inMacro);
      continue;
    }
    const declared = declaredUnder(entry).filter((one) => !inMacro || isPlainlyState(one, reader.support));
    if (declared.length > 0) reader.declared.checkMisplaced(entry, reader.note);
    for (const one of declared) {
      checkState(one, declared, reader);
      reader.declared.add(id, one.name, one.entry, reader.note);
      checkUseOfSalt(id, one.name, one.entry, reader.note);
    }
    for (const { entry: beacon } of declared.filter(({ name }) => name === 'beacon.present')) {
      const named = childNamed(beacon, 'beacon_module') ?? childNamed(beacon, 'name');
      reader.note(reader.support.plugins.minion.judgeBeacon(named ? named.value?.text : id), (named ?? entry).offset);
    }
    for (const { entry: job } of declared.filter(({ name }) => name === 'schedule.present')) {
      const named = childNamed(job, 'returner');
      for (const finding of reader.support.plugins.minion.judgeReturners(named))
        reader.note(finding, (named ?? entry).offset);
    }
  }
}

/** A file that does not may be a top file or pillar data, whose lists look like states of unknown modules. */
export function declaresKnownState(entries: readonly OutlineEntry[], { states }: Support): boolean {
  const ids = entries.flatMap((entry) => (entry.key?.text === 'extend' ? entry.children : entry));
  return ids.flatMap(declaredUnder).some(({ name }) => states.isKnown(name));
}

function isPlainlyState({ name, entry }: Declared, { states }: Support): boolean {
  return states.isKnown(name) || (DOTTED.test(entry.key?.text ?? '') && entry.children.length > 0);
}

/** `pkg.installed:`, `pkg.installed` alone, or `pkg:` with `- installed` among its arguments. */
function declaredUnder(id: OutlineEntry): Declared[] {
  if (id.value && DOTTED.test(id.value.text)) return [{ name: id.value.text, entry: id }];
  return id.children.flatMap((entry) => {
    const name = (entry.key ?? entry.value)?.text ?? '';
    if (!/^[\w\ue000]+(?:\.[\w\ue000]+)*$/.test(name) || REFERENCE_LISTS.has(name)) return [];
    if (name.includes('.') || name.includes(COMPUTED)) return [{ name, entry }];
    const functions = entry.children.flatMap(({ key, value }) => (!key && value ? [value.text] : []));
    return functions.map((fun) => ({ name: `${name}.${fun}`, entry }));
  });
}

function checkState({ name, entry }: Declared, siblings: readonly Declared[], reader: StateReader): void {
  const { support, note } = reader;
  if (name.includes(COMPUTED)) {
    const isReaction = /^(?:local|caller|runner|wheel|cmd\..*)\./.test(name);
    // The sketch puts an indented ID under the one before it, even if no run writes both.
    const isId = !name.includes('.') && entry.children.some(({ key }) => DOTTED.test(key?.text ?? ''));
    const finding = isReaction || isId ? undefined : support.states.judgeComputed(name);
    note(finding ?? unjudged('state', `A template computes the state '${shown(name)}'.`), entry.offset);
    return;
  }
  if (name.endsWith('.mod_watch') && checkModWatch({ name, entry }, reader)) return;
  note(
    judgeReaction(name, support) ?? (name.split('.').length === 2 ? support.states.judge(name) : undefined),
    entry.offset,
  );
  if (support.states.declarations(name).length === 0) return;
  checkProvider(name, entry, reader);
  // The branches of a template may choose between two functions that share one list of arguments.
  const module = name.slice(0, name.indexOf('.') + 1);
  const alternatives = siblings.filter((other) => other.name.startsWith(module) && other.name !== name);
  const declarations = [name, ...alternatives.map((other) => other.name)].flatMap((one) =>
    support.states.declarations(one).map((found) => (childNamed(entry, 'template') ? found : untemplated(found))),
  );
  const hasCondition = childNamed(entry, 'onlyif') ?? childNamed(entry, 'unless');
  const passesUnknown = childNamed(entry, 'provider') || support.functions.hasOwnProvider(module.slice(0, -1));
  for (const { key, value, offset } of entry.children) {
    if (!key || key.text.includes(COMPUTED)) continue;
    if (passesUnknown && declarations[0]?.toleratesUnknown && !declarations[0].params[key.text]) continue;
    if (declarations[0]?.params[key.text]?.type === 'text') note(changedToBoolean(value), offset);
    if (GLOBAL_ARGUMENTS.has(key.text) || (hasCondition && COMMAND_OPTIONS.includes(key.text))) continue;
    note(judgeKeyword(name, declarations, { name: key.text, value: knownValue(value) }, GLOBAL_ARGUMENTS), offset);
  }
  checkCalls(name, entry, reader);
  checkTemplate(name, entry, reader);
}

/** Checks it as the state whose reaction it is. The result is false if ours is not the module that has it. */
function checkModWatch({ name, entry }: Declared, reader: StateReader): boolean {
  const [{ states }, sfun] = [reader.support, childNamed(entry, 'sfun')];
  const meant = reactingState(moduleOf(name), sfun?.value?.text);
  const able = states.reacting(moduleOf(name));
  if (able.length === 0) return false;
  if (able.includes(meant) || meant.includes(COMPUTED)) {
    checkState(
      { name: meant, entry: { ...entry, children: entry.children.filter((one) => one !== sfun) } },
      [],
      reader,
    );
  } else {
    reader.note(
      blocker('state', `The state '${name}' needs an 'sfun' that names one of ${able.join(', ')}.`),
      entry.offset,
    );
  }
  return true;
}

/** A state's `provider` is a name, or a list of modules with a name for each. */
function checkProvider(state: string, entry: OutlineEntry, { support, note }: StateReader): void {
  const provider = childNamed(entry, 'provider');
  for (const item of provider ? [provider, ...provider.children] : []) {
    const [module, name] = [item === provider ? moduleOf(state) : item.key?.text, knownValue(item.value)];
    if (module && name && typeof name === 'string') note(support.functions.judgeProvider(module, name), item.offset);
  }
}

/** Further keywords are variables for a state's template, so with no template they are mistakes. */
function untemplated(declaration: Callable): Callable {
  const params = Object.entries(declaration.params);
  const kept = params.filter(([, { kind }]) => kind !== 'extra');
  const takesVariables = kept.length < params.length && Object.hasOwn(declaration.params, 'template');
  return takesVariables ? { ...declaration, params: Object.fromEntries(kept), toleratesUnknown: true } : declaration;
}

/** A reactor's file has the form of states, with names such as `local.state.apply`. */
function judgeReaction(name: string, { functions, runners }: Support): MigrationFinding | undefined {
  const [, client, fun = ''] = /^(local|cmd|caller|runner)\.(\w+\.\w+)$/.exec(name) ?? [];
  return client === undefined ? undefined : (client === 'runner' ? runners : functions).judge(fun);
}

/** Checks the execution functions and runners that a state names. */
function checkCalls(name: string, entry: OutlineEntry, { support: { functions, runners }, note }: StateReader): void {
  const check = (names: Names, fun: string | undefined, offset: number): void => {
    if (fun?.includes(COMPUTED))
      note(names.judgeComputed(fun) ?? unjudged('function', `A template computes what ${name} calls.`), offset);
    else if (fun !== undefined && DOTTED.test(fun)) note(names.judge(fun), offset);
  };
  const listed = entry.children.filter(({ key }) => name.startsWith('module.') && key?.text.includes('.'));
  for (const { key, offset } of listed) check(functions, key?.text.split(':')[0], offset);
  const named = childNamed(entry, 'name');
  if (named && listed.length === 0 && /^(?:module\.|salt\.(?:function|runner)$)/.test(name)) {
    check(name === 'salt.runner' ? runners : functions, named.value?.text, named.offset);
  }
  const scheduled = name === 'schedule.present' ? childNamed(entry, 'function') : undefined;
  if (scheduled) check(functions, scheduled.value?.text, scheduled.offset);
  for (const { key, value, children, offset } of entry.children) {
    check(functions, /^__slot__:salt:([^(]+)\(/.exec(value?.text ?? '')?.[1], offset);
    if (key?.text !== 'onlyif' && key?.text !== 'unless') continue;
    for (const item of children) if (item.key?.text === 'fun') check(functions, item.value?.text, item.offset);
  }
}

function checkTemplate(name: string, entry: OutlineEntry, { support, note, onTemplate }: StateReader): void {
  const template = childNamed(entry, 'template');
  const engine = knownValue(template?.value);
  if (!template || typeof engine !== 'string' || engine === '') return;
  const fault = templateEngineFault(engine);
  if (fault) note(blocker('renderer', fault), template.offset);
  else support.plugins.minion.judgeLater('renderers', engine, (finding) => note(finding, template.offset));
  if (engine !== 'jinja') return;
  const source = childNamed(entry, 'source');
  for (const { value } of source ? [source, ...source.children] : []) {
    const path = /^salt:\/\/([^?]+)/.exec(value?.text ?? '')?.[1];
    if (path !== undefined) onTemplate(name === 'file.recurse' ? `${path.replace(/\/$/, '')}/*` : path);
  }
}
