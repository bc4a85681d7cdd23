import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { templateVariableParams } from '../../system/files/templates.js';
import { str } from '../../value/repr.js';
import { Dict } from '../../value/value.js';
import { loadAnswers, readAnswers, setAnswer } from './selections.js';

const path = p.str('The URL or path of a file for `debconf-set-selections`');
const saltenv = p.str('The environment of a `salt://` file').default('base');

export const functions: FunctionTable = {
  get_selections: defineFunction({
    summary: "List every package's answers, each as its question, type and value.",
    params: { fetchempty: p.bool('Include questions with no answer').default(true) },
    run: async (a, ctx) => {
      const all = [...(await readAnswers(ctx))];
      const kept = all.map(
        ([owner, answers]) => [owner, answers.filter(([, , value]) => a.fetchempty || value)] as const,
      );
      return new Dict(kept.filter(([, answers]) => answers.length > 0));
    },
  }),
  show: defineFunction({
    summary: "List one package's answers, or give None.",
    params: { name: p.str("The package's name") },
    run: async (a, ctx) => (await readAnswers(ctx)).get(a.name) ?? null,
  }),
  set: defineFunction({
    summary: 'Answer one question.',
    params: {
      package: p.str("The package's name"),
      question: p.str('The question, such as `tzdata/Areas`'),
      type: p.str('Its type, such as `string`, `select` or `boolean`'),
      value: p.str('The answer'),
      extra: p.rest('Further words of the answer'),
    },
    run: async (a, ctx) => {
      const value = [a.type === 'boolean' ? a.value.toLowerCase() : a.value, ...a.extra.map(str)].join(' ');
      await setAnswer(ctx, a.package, [a.question, a.type, value]);
      return true;
    },
  }),
  set_file: defineFunction({
    summary: 'Load answers from a file.',
    params: { path, saltenv },
    run: (a, ctx) => loadAnswers(ctx, a.path, a.saltenv).then(() => true),
  }),
  set_template: defineFunction({
    summary: 'Load answers from a template.',
    params: { path, template: p.str('The template engine'), ...templateVariableParams, saltenv },
    run: (a, ctx) => loadAnswers(ctx, a.path, a.saltenv, a).then(() => true),
  }),
};
