import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { delimiter, fallback, keyPath } from '../../plugin/key-path.js';
import { storedSetting } from '../../plugin/settings.js';
import { settingOr } from './lookup.js';

export const runners: FunctionTable = {
  get: defineFunction({
    summary: "Read a setting from the master's config.",
    params: { key: keyPath, default: fallback, delimiter },
    examples: ['salt-run config.get file_roots:base'],
    run: (a, ctx) => settingOr(ctx, storedSetting([ctx.opts.data], a.key, a.delimiter), a.default),
  }),
};
