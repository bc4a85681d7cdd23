import { Param, p } from '../../plugin/params.js';
import { defineState, type Plan, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { joinLines } from '../../system/files/lines.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { IniFile, iniChange, iniParams } from './ini-file.js';

const { path: name, separator, encoding, no_spaces } = iniParams;

function namesIn(value: Value): string[] {
  return value instanceof Dict ? [...value.keys()].map(str) : p.strings('').coerce(value);
}

const sectionNames = new Param('The sections', 'list', namesIn).default(null);

/** `notes` are the lines of a dry run's comment. */
function planSave(ini: IniFile, changes: Dict, notes: readonly string[], nothingNoted = 'No changes detected.'): Plan {
  const predicted = joinLines(notes) || nothingNoted;
  if (changes.size === 0) return settled('No anomaly detected', predicted);
  return pending(predicted, dict(), () => ini.save().then(() => succeeded('Changes take effect', changes)));
}

function within(changes: Dict, section: string | null): Dict {
  if (section === null) return changes;
  const found = changes.get(section);
  const own = found instanceof Dict ? found : new Dict();
  changes.set(section, own);
  return own;
}

function planOptions(ini: IniFile, sections: Dict, strict: boolean): Plan {
  const loose = new Dict([...sections].filter(([, value]) => !(value instanceof Dict)));
  const groups = [...sections].flatMap(([key, value]) => (value instanceof Dict ? [[str(key), value] as const] : []));
  const known = new Set(ini.sections);
  const changes = ini.update(sections);
  const notes: string[] = [];
  const noteKeys = (section: string | null, options: Dict, where: string): void => {
    const changed = section === null ? changes : changes.get(section);
    const isNew = section !== null && !known.has(section);
    for (const key of namesIn(options)) {
      notes.push(
        `${isNew || (changed instanceof Dict && changed.has(key)) ? 'Changed' : 'Unchanged'} key ${key}${where}.`,
      );
    }
  };
  const removeOthers = (section: string | null, options: Dict, note: (key: string) => string): void => {
    if (!strict) return;
    const wanted = new Set(namesIn(options));
    const others = namesIn(ini.options(section)).filter((key) => !wanted.has(key));
    for (const [key, old] of ini.removeOptions(section, others)) {
      within(changes, section).set(key, iniChange(old, null));
      notes.push(note(str(key)));
    }
  };
  noteKeys(null, loose, '');
  removeOthers(null, loose, (key) => `Removed key ${key}.`);
  const named = new Set(groups.map(([section]) => section));
  for (const [section, old] of ini.removeSections([...known].filter((other) => strict && !named.has(other)))) {
    changes.set(section, iniChange(old, null));
    notes.push(`Removed section ${str(section)}.`);
  }
  for (const [section, options] of groups) {
    removeOthers(section, options, (key) => `Deleted key ${key} in section ${section}.`);
    noteKeys(section, options, ` in section ${section}`);
  }
  return planSave(ini, changes, notes, '');
}

export const states: StateTable = {
  options_present: defineState({
    summary: 'Make sure that an INI file has these options.',
    params: {
      name,
      sections: p.dict('Options, and sections of them').optional(),
      separator,
      strict: p.bool('Remove every other option and section').default(false),
      encoding,
      no_spaces,
    },
    plan: (a) => planOptions(new IniFile(a.name, a), a.sections ?? dict(), a.strict && Boolean(a.sections?.size)),
  }),
  options_absent: defineState({
    summary: 'Make sure that an INI file does not have these options.',
    params: {
      name,
      sections: p.dict('The keys of each section, and keys that are in none').optional(),
      separator,
      encoding,
    },
    plan: (a) => {
      const ini = new IniFile(a.name, a);
      const changes = new Dict();
      const isSection = ([given, keys]: [Value, Value]): boolean =>
        keys instanceof Dict || sequenceOf(keys) !== undefined || ini.hasSection(str(given));
      const entries = [...(a.sections ?? [])];
      const loose = ini.removeOptions(
        null,
        entries.filter((entry) => !isSection(entry)).map(([key]) => str(key)),
      );
      const notes = entries.flatMap(([given, value]) => {
        const section = isSection([given, value]) ? str(given) : null;
        const keys = section === null ? [str(given)] : namesIn(value);
        const removed = section === null ? loose : ini.removeOptions(section, keys);
        return keys.map((key) => {
          const old = removed.get(key);
          removed.delete(key);
          if (old !== undefined) within(changes, section).set(key, old);
          const subject = section === null ? key : `${key} in section ${section}`;
          return old === undefined ? `Key ${subject} does not exist.` : `Deleted key ${subject}.`;
        });
      });
      return planSave(ini, changes, notes);
    },
  }),
  sections_present: defineState({
    summary: 'Make sure that an INI file has these sections.',
    params: { name, sections: sectionNames, separator, encoding },
    plan: (a) => {
      const ini = new IniFile(a.name, a);
      const changes = ini.update(new Dict(a.sections.map((section) => [section, dict()])));
      const note = (section: string): string =>
        `${changes.has(section) ? 'Created new section' : 'Section unchanged'} ${section}.`;
      return planSave(ini, changes, a.sections.map(note));
    },
  }),
  sections_absent: defineState({
    summary: 'Make sure that an INI file does not have these sections.',
    params: { name, sections: sectionNames, separator, encoding },
    plan: (a) => {
      const ini = new IniFile(a.name, a);
      const changes = ini.removeSections(a.sections);
      const untold = new Set(changes.keys());
      const notes = a.sections.map((section) =>
        untold.delete(section) ? `Deleted section ${section}.` : `Section ${section} does not exist.`,
      );
      return planSave(ini, changes, notes);
    },
  }),
};
