import { placeAt, SourceError, type SourcePlace } from '../../../core/source-error.js';
import { adviceOnSyntax, advised } from './advice.js';

/** A template's text, with `\n` for every line end. */
export interface TemplateSource {
  readonly file: string;
  readonly text: string;
}

/** A point in a template. It becomes a line and column only when an error needs one. */
export interface Site {
  readonly source: TemplateSource;
  readonly offset: number;
  /** The function or filter that is called here. */
  readonly callee?: string;
}

/** The imports, includes and macro calls in progress, innermost first. */
export interface Callers {
  readonly site: Site;
  readonly outer: Callers | undefined;
  readonly depth: number;
}

const LONGEST_CHAIN = 12;

export function placeOf({ source, offset }: Site): SourcePlace {
  return placeAt(source.file, source.text, offset);
}

/** The places of the callers. One that recurs is listed once. */
export function chainOf(callers: Callers | undefined): SourcePlace[] {
  const sites = new Set<Site>();
  for (let caller = callers; caller && sites.size < LONGEST_CHAIN; caller = caller.outer) sites.add(caller.site);
  return Array.from(sites, placeOf);
}

export function syntaxError(problem: string, site: Site): SourceError {
  const advice = adviceOnSyntax(site.source.text, site.offset);
  return new SourceError(advised(`Jinja syntax error: ${problem}`, advice), placeOf(site));
}
