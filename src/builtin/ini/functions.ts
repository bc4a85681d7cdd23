import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { dict } from '../../value/value.js';
import { IniFile, iniParams } from './ini-file.js';

const { path: file_name, separator, encoding, no_spaces } = iniParams;
const section = p.str('The section');
const oneOption = {
  file_name,
  section: p.str('The section, or None for what comes before the first').optional(),
  option: p.str('The key'),
  separator,
  encoding,
};

export const functions: FunctionTable = {
  get_ini: defineFunction({
    summary: 'Give all the options and sections of an INI file.',
    params: { file_name, separator, encoding },
    run: (a) => {
      const ini = new IniFile(a.file_name, a);
      return ini.options(null).update(ini.sections.map((name) => [name, ini.options(name)]));
    },
  }),
  get_section: defineFunction({
    summary: 'Give the options of one section.',
    params: { file_name, section, separator, encoding },
    run: (a) => new IniFile(a.file_name, a).options(a.section),
  }),
  get_option: defineFunction({
    summary: 'Give the value of one option, or None.',
    params: oneOption,
    run: (a) => new IniFile(a.file_name, a).options(a.section || null).get(a.option) ?? null,
  }),
  set_option: defineFunction({
    summary: 'Set options, and give what changed.',
    params: { file_name, sections: p.dict('Options, and sections of them').optional(), separator, encoding, no_spaces },
    examples: ["salt '*' ini.set_option /etc/app.ini '{server: {port: 8080}}'"],
    run: async (a) => {
      const ini = new IniFile(a.file_name, a);
      const changes = ini.update(a.sections ?? dict());
      if (changes.size > 0) await ini.save();
      return changes;
    },
  }),
  remove_option: defineFunction({
    summary: 'Remove an option, and give the value that it had.',
    params: oneOption,
    run: async (a) => {
      const ini = new IniFile(a.file_name, a);
      const old = ini.removeOptions(a.section || null, [a.option]).get(a.option);
      return old === undefined ? null : ini.save().then(() => old);
    },
  }),
  remove_section: defineFunction({
    summary: 'Remove a section, and give the options that it had.',
    params: { file_name, section, separator, encoding },
    run: async (a) => {
      const ini = new IniFile(a.file_name, a);
      const old = ini.removeSections([a.section]).get(a.section);
      return old === undefined ? null : ini.save().then(() => old);
    },
  }),
};
