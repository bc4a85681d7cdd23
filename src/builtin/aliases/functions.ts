import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { Dict } from '../../value/value.js';
import { aliasParams, MailAliases } from './mail-aliases.js';

const { name: alias, target } = aliasParams;

export const functions: FunctionTable = {
  list_aliases: defineFunction({
    summary: 'Give the target of every mail alias.',
    params: {},
    run: (_, ctx) => new Dict(new MailAliases(ctx).targets),
  }),
  get_target: defineFunction({
    summary: "Give a mail alias's target, or an empty text.",
    params: { alias },
    run: (a, ctx) => new MailAliases(ctx).targets.get(a.alias) ?? '',
  }),
  has_target: defineFunction({
    summary: 'Tell whether a mail alias has this target.',
    params: { alias, target },
    run: (a, ctx) => new MailAliases(ctx).targets.get(a.alias) === a.target,
  }),
  set_target: defineFunction({
    summary: 'Add or change a mail alias.',
    params: { alias, target },
    examples: ["salt '*' aliases.set_target root ops@example.com"],
    run: (a, ctx) => new MailAliases(ctx).set(a.alias, a.target).then(() => true),
  }),
  rm_alias: defineFunction({
    summary: 'Remove a mail alias.',
    params: { alias },
    run: (a, ctx) => new MailAliases(ctx).set(a.alias, undefined).then(() => true),
  }),
};
