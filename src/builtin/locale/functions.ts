import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import {
  availableLocales,
  generateLocale,
  isAvailable,
  localeParam as locale,
  setSystemLocale,
  systemLocale,
} from './locales.js';

export const functions: FunctionTable = {
  list_avail: defineFunction({
    summary: 'List the locales that can be used.',
    params: {},
    run: (_, ctx) => availableLocales(ctx),
  }),
  avail: defineFunction({
    summary: 'Tell whether a locale can be used.',
    params: { locale },
    run: (a, ctx) => isAvailable(ctx, a.locale),
  }),
  get_locale: defineFunction({
    summary: "Give the system's default `LANG`.",
    params: {},
    run: (_, ctx) => systemLocale(ctx),
  }),
  set_locale: defineFunction({
    summary: "Set the system's default `LANG`.",
    params: { locale },
    run: (a, ctx) => setSystemLocale(ctx, a.locale).then(() => true),
  }),
  gen_locale: defineFunction({
    summary: 'Generate a locale.',
    params: { locale },
    examples: ["salt '*' locale.gen_locale en_GB.UTF-8"],
    run: (a, ctx) => generateLocale(ctx, a.locale).then(() => true),
  }),
};
