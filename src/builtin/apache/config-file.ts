// Directives are laid out as Salt does, blank lines included, so that a file of Salt's making needs no change.
import { ArgumentError } from '../../core/errors.js';
import { defineFunction, type FunctionSpec } from '../../plugin/function.js';
import { Param, p } from '../../plugin/params.js';
import { defineState, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { fileParam } from '../../system/files/arguments.js';
import { joinLines } from '../../system/files/lines.js';
import { readTextFile } from '../../system/files/text-file.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';

/** YAML reads `On` and `Off` as booleans. A line break would start another directive, unless a backslash precedes it. */
function lineOf(directive: string, value: Value): string {
  const line = `${directive} ${typeof value === 'boolean' ? (value ? 'On' : 'Off') : str(value)}`;
  if (/(?<!\\)\n/.test(line.trimEnd())) throw new ArgumentError(`has a line break in the directive '${directive}'`);
  return line;
}

function directivesIn(mappings: readonly Value[]): [Value, Value][] {
  return mappings.flatMap((mapping) => [...p.dict('').coerce(mapping)]);
}

function render([key, value]: [Value, Value]): string {
  const [name, list] = [str(key), sequenceOf(value)];
  if (!list && !(value instanceof Dict)) return value === null ? '' : lineOf(name, value);
  // A section is one mapping, or a list of mappings of which one gives `this`.
  const isSection = !list || list.filter((item) => item instanceof Dict && item.has('this')).length === 1;
  if (!isSection) return joinLines(list.map((item) => render([key, item])));
  const entries = directivesIn(list ?? [value]);
  const subject = entries.find(([each]) => each === 'this')?.[1];
  if (subject === undefined) throw new ArgumentError(`needs the key 'this' in the section <${name}>`);
  const inner = entries.filter(([each, setting]) => each !== 'this' && (list || setting !== null));
  return joinLines([`<${lineOf(name, subject)}>`, ...inner.map(render), `</${name}>`]);
}

const params = {
  name: fileParam.path('The file'),
  config: new Param('Directives, each a mapping. In a section, `this` is what its opening tag says', 'list', (value) =>
    directivesIn(p.list('').coerce(value)).map(render).join('\n'),
  ),
};

export const configFunction: FunctionSpec = defineFunction({
  summary: 'Write a config file from data, and give its text.',
  params: { ...params, edit: p.bool('With False, only give the text').default(true) },
  run: async ({ name, config, edit }) => {
    if (edit) await readTextFile(name).save(`# This file is managed by Salt.\n${config}`);
    return config;
  },
});

export const states: StateTable = {
  configfile: defineState({
    summary: 'Make sure that a config file has these directives and no others.',
    params,
    plan: ({ name, config }) => {
      const file = readTextFile(name);
      if (file.text.trim() === config.trim()) return settled('Configuration is up to date.');
      const changes = dict({ old: file.text, new: config });
      return pending('Configuration will update.', changes, async () => {
        await file.save(`${config}\n`);
        return succeeded('Successfully created configuration.', changes);
      });
    },
  }),
};
