import type { Site } from '../../../languages/jinja/runtime/site.js';
import { type Application, NO_ARGUMENTS } from '../../../languages/jinja/syntax/ast.js';
import type { TagParser } from '../../../languages/jinja/syntax/parser.js';

/** The tags that Salt adds to Jinja. */
export const SALT_TAGS: Readonly<Record<string, TagParser>> = {
  import_yaml: importing('load_yaml'),
  import_json: importing('load_json'),
  import_text: importing('load_text'),
  load_yaml: loading('load_yaml'),
  load_json: loading('load_json'),
  load_text: loading('load_text'),
  // The label may be computed from a secret, so the log names the block by its line.
  profile: (parser, site) => {
    parser.tokens.expect('as');
    parser.expressions.expression();
    return { type: 'profile', body: parser.bodyThrough('endprofile'), site };
  },
};

function filterAt(name: string, site: Site): Application {
  return { kind: 'filter', name, args: NO_ARGUMENTS, site };
}

/** Imports the file as a template, and then reads its output. */
function importing(filter: string): TagParser {
  return (parser, site) => {
    const statement = parser.moduleImport(site);
    const variable = { type: 'name', name: statement.alias, site } as const;
    const value = { type: 'apply', subject: variable, application: filterAt(filter, site), site } as const;
    return [statement, { type: 'set', target: variable, value, site }];
  };
}

function loading(filter: string): TagParser {
  return (parser, site) => {
    parser.tokens.expect('as');
    return {
      type: 'capture',
      target: parser.target(),
      filters: [filterAt(filter, site)],
      body: parser.bodyThrough('endload'),
      site,
    };
  };
}
