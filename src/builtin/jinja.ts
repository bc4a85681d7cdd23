import { ArgumentError } from '../core/errors.js';
import type { Context } from '../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { defaultSaltenv } from '../tree/render/templates.js';
import { dumpJson } from '../value/json.js';
import type { Value } from '../value/value.js';

const path = p.str('The file, as a template would import it');

/** Renders a Jinja tag that sets `imported`, and returns that variable. */
async function importing(ctx: Context, tag: string): Promise<Value> {
  const source = `{% ${tag} %}{{ imported | tojson }}`;
  return (await ctx.render({ source, file: '<import>', pipe: 'jinja|json', saltenv: defaultSaltenv(ctx) })).data;
}

function literal(text: string): string {
  return dumpJson(text, { ensureAscii: false });
}

function dataFile(format: 'yaml' | 'json'): FunctionSpec {
  return defineFunction({
    summary: `Show what \`import_${format}\` gives.`,
    params: { path },
    run: (a, ctx) => importing(ctx, `import_${format} ${literal(a.path)} as imported`),
  });
}

export const functions: FunctionTable = {
  import_yaml: dataFile('yaml'),
  import_json: dataFile('json'),
  load_map: defineFunction({
    summary: "Show a variable that a template sets, such as a formula's map.",
    params: { path, value: p.str("The variable's name") },
    examples: ["salt '*' jinja.load_map nginx/map.jinja nginx"],
    run: (a, ctx) => {
      if (!/^\p{ID_Continue}+$/u.test(a.value)) throw new ArgumentError("The argument 'value' must be a name.");
      return importing(ctx, `from ${literal(a.path)} import ${a.value} as imported with context`);
    },
  }),
};
