import { Param, p } from '../../plugin/params.js';
import type { Value } from '../../value/value.js';
import { safe, textWithout } from '../command/tool.js';

const DAY_MS = 86_400_000;

function name(doc: string): Param<string> {
  return textWithout(
    doc,
    /^$|^[-+]|[:,\n\r\0]/,
    "be a name without ':', ',' or a line break, and not start with '-' or '+'",
  );
}

/** A date is kept as days since 1970. */
function toDay(value: Value): number {
  const date = typeof value === 'string' && /^\d{4}-\d\d-\d\d$/.test(value) ? Date.parse(value) : Number.NaN;
  return Number.isNaN(date) ? p.int('').coerce(value) : date / DAY_MS;
}

/** The kinds of parameter that users, groups and passwords share. */
export const accountParam = Object.freeze({
  name,
  names: (doc: string): Param<string[]> => safe.list(name(doc), ','),
  /** Something stored between the colons of an account file. */
  field: (doc: string): Param<string> => textWithout(doc, /[:\n\r\0]/, "be a single line without ':'"),
  /** One of the comma-separated parts of the comment field. */
  detail: (doc: string): Param<string> => textWithout(doc, /[:,\n\r\0]/, "be a single line without ':' or ','"),
  /** An empty text is no number, as templates often leave one. */
  id: (doc: string): Param<number | null> =>
    new Param(doc, 'integer', (value) => (value === '' ? null : p.int('').coerce(value))).optional(),
  group: (doc: string): Param<string | number | null> =>
    new Param(doc, 'name or integer', (value) => {
      if (value === '') return null;
      return typeof value === 'number' ? value : name(doc).coerce(value);
    }).optional(),
  day: (doc: string): Param<number> => new Param(`${doc}, in days since 1970 or as YYYY-MM-DD`, 'date', toDay),
  root: p.unsupported("Only this system's own accounts can be managed."),
  local: p.unsupported("libuser's programs are not used.", false),
});
