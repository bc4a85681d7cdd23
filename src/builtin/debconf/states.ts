import { ArgumentError, CommandError } from '../../core/errors.js';
import { p } from '../../plugin/params.js';
import { perform } from '../../plugin/perform.js';
import { defineState, failed, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { templateVariableParams } from '../../system/files/templates.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import { type Answer, canReadAnswers, readAnswers } from './selections.js';

function answerOf([question, given]: [Value, Value]): Answer {
  const [type, value] = given instanceof Dict ? [given.get('type'), given.get('value')] : [];
  if (typeof type !== 'string' || value === undefined) {
    throw new ArgumentError(`The answer to ${str(question)} must be a mapping with a 'type' and a 'value'`);
  }
  const text = type === 'boolean' ? String(truthy(value) && !/^(false|no)$/i.test(str(value))) : str(value ?? '');
  return [str(question), type, text];
}

function shown([, type, value]: Answer): string {
  return type === 'password' ? '(password hidden)' : value;
}

export const states: StateTable = {
  set: defineState({
    summary: "Make sure that a package's questions have these answers.",
    params: { name: p.str("The package's name"), data: p.dict('Each question, with its `type` and `value`') },
    toleratesUnknown: true,
    plan: async (a, ctx) => {
      const wanted = Array.from(a.data, answerOf);
      // In a dry run, debconf-utils may be waiting for an earlier state to install it.
      const current = canReadAnswers() ? ((await readAnswers(ctx)).get(a.name) ?? []) : undefined;
      const due = wanted.filter((answer) => !current?.some((have) => have.join('\t') === answer.join('\t')));
      if (due.length === 0) return settled('All specified answers are already set');
      const unchanged = wanted.filter((answer) => !due.includes(answer)).map(([question]) => `${question} `);
      const comment = unchanged.length > 0 ? `Unchanged answers: ${unchanged.join('')}` : '';
      return pending(comment, new Dict(due.map((answer) => [answer[0], `New value: ${shown(answer)}`])), async () => {
        if (!current) await readAnswers(ctx);
        const changes = new Dict();
        for (const answer of due) {
          try {
            await perform(ctx, 'debconf.set', [a.name, ...answer]);
          } catch (error) {
            if (!(error instanceof CommandError)) throw error;
            return failed(
              `Some settings failed to be applied. ${error.message}`,
              changes.set(answer[0], 'Failed to set!'),
            );
          }
          changes.set(answer[0], shown(answer));
        }
        return succeeded(comment, changes);
      });
    },
  }),
  set_file: defineState({
    summary: 'Load answers from a file, on every run.',
    params: {
      name: p.str('A label'),
      source: p.str('The URL or path of a file for `debconf-set-selections`'),
      template: p.str('The template engine').optional(),
      ...templateVariableParams,
    },
    toleratesUnknown: true,
    plan: (a, ctx, { saltenv }) =>
      pending('Debconf selections would have been set.', new Dict(), async () => {
        const args = a.template === null ? [a.source] : [a.source, a.template, a.context, a.defaults];
        const kwargs = dict({ saltenv });
        await perform(ctx, a.template === null ? 'debconf.set_file' : 'debconf.set_template', args, kwargs);
        return succeeded('Debconf selections were set.');
      }),
  }),
};
