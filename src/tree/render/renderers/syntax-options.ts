import { ConfigError } from '../../../core/errors.js';
import { SourceError } from '../../../core/source-error.js';
import { didYouMean } from '../../../core/suggest.js';
import { entryOf } from '../../../languages/jinja/runtime/native.js';
import { DEFAULT_SYNTAX, type SyntaxOptions } from '../../../languages/jinja/syntax/options.js';
import type { Context } from '../../../plugin/context.js';
import { parseJson } from '../../../value/json.js';
import { repr, str } from '../../../value/repr.js';
import { Dict, truthy } from '../../../value/value.js';

const HEADER = /^(#!(?!\/)[^\n]*\n)?#jinja2:([^\n]*)/;

export interface Syntax {
  readonly options: SyntaxOptions;
  /** The index of the `#jinja2:` line, or -1. */
  readonly headerLine: number;
}

/** The options from `jinja_env` or `jinja_sls_env`, and then from the template's own `#jinja2: {...}` line. */
export function syntaxFor(text: string, file: string, isSls: boolean, ctx: Context): Syntax {
  const { opts } = ctx;
  const optionName = isSls ? 'jinja_sls_env' : 'jinja_env';
  const settings = new Dict(opts.get(optionName));
  if (opts.get('jinja_trim_blocks')) settings.set('trim_blocks', true);
  if (opts.get('jinja_lstrip_blocks')) settings.set('lstrip_blocks', true);
  const options = overlay(DEFAULT_SYNTAX, settings, optionName, ctx);
  const [, shebang, payload = ''] = HEADER.exec(text) ?? [];
  const header = payload.trim() === '' ? undefined : readHeader(payload, file, ctx);
  if (!header) return { options, headerLine: -1 };
  return { options: overlay(options, header, `the #jinja2: line of ${file}`, ctx), headerLine: shebang ? 1 : 0 };
}

function readHeader(payload: string, file: string, ctx: Context): Dict | undefined {
  try {
    const header = parseJson(payload);
    if (header instanceof Dict) return header;
  } catch (error) {
    if (!(error instanceof SourceError)) throw error;
  }
  ctx.log.warn(`The #jinja2: line of ${file} is not a JSON object, so it is treated as text.`);
  return undefined;
}

function overlay(base: SyntaxOptions, settings: Dict, origin: string, ctx: Context): SyntaxOptions {
  if (settings.size === 0) return base;
  const changes: Record<string, string | boolean> = {};
  for (const [key, value] of settings) {
    const name = str(key).toLowerCase();
    const usual = entryOf(DEFAULT_SYNTAX, name);
    if (usual === undefined) {
      ctx.log.warn(`The Jinja option '${name}' in ${origin} is not recognized.${didYouMean(name, Object.keys(base))}`);
    } else if (typeof usual === 'boolean') changes[name] = truthy(value);
    else if (value === null && usual === '') changes[name] = '';
    else if (typeof value === 'string' && (value !== '' || usual === '')) changes[name] = value;
    else throw new ConfigError(`The Jinja option '${name}' in ${origin} must be text, not ${repr(value)}.`);
  }
  const options = { ...base, ...changes };
  if (!['\n', '\r\n', '\r'].includes(options.newline_sequence)) {
    throw new ConfigError(`The newline_sequence in ${origin} must be "\\n", "\\r\\n" or "\\r", in double quotes.`);
  }
  if (new Set([options.block_start_string, options.variable_start_string, options.comment_start_string]).size < 3) {
    throw new ConfigError(`The block, variable and comment start strings in ${origin} must be different.`);
  }
  return options;
}
