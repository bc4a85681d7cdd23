import { type Awaitable, andThen } from '../../../core/awaitable.js';
import { ValueError } from '../../../core/errors.js';
import { didYouMean } from '../../../core/suggest.js';
import { str } from '../../../value/repr.js';
import { sequenceOf, type Value } from '../../../value/value.js';
import { Markup, TemplateObject, Undefined } from '../runtime/objects.js';
import { Output } from '../runtime/output.js';
import type { TemplateRun } from '../runtime/run.js';
import { Activation, type Block, type Execute, type Scope, type Template } from '../runtime/scope.js';
import type { Site } from '../runtime/site.js';
import { until } from '../runtime/waiting.js';
import type { BlockStatement, Expression, ImportStatement, IncludeStatement } from '../syntax/ast.js';
import { withValue } from './expressions.js';

/** What `import` gives: a template's top-level names, and its output as text. */
export class ImportedTemplate extends TemplateObject {
  readonly typeName = 'TemplateModule';

  constructor(
    readonly file: string,
    readonly output: Output,
    private readonly activation: Activation,
  ) {
    super();
  }

  override attribute(name: string): Value | undefined {
    return this.#exports(name) ? this.activation.top.variables.get(name) : undefined;
  }

  override attributeNames(): Iterable<string> {
    return [...this.activation.top.variables.keys()].filter((name) => this.#exports(name));
  }

  override str(): string {
    return this.output.text;
  }

  override repr(): string {
    return `<TemplateModule '${this.file}'>`;
  }

  #exports(name: string): boolean {
    return !name.startsWith('_') && !this.activation.imported.has(name);
  }
}

/** Runs a template, and then each that it extends, writing to the current output. */
export function activate(
  template: Template,
  run: TemplateRun,
  context: ReadonlyMap<string, Value>,
): Awaitable<Activation> {
  const activation = new Activation(run, context);
  return andThen(runLayer(template, activation), () => activation);
}

function runLayer(template: Template, activation: Activation): Awaitable<unknown> {
  const { top, blocks } = activation;
  const { run } = top;
  for (const { kind, name, site } of template.required) {
    run.at = site;
    if (!run.environment[kind].has(name)) run.find(kind, name);
  }
  for (const block of template.blocks) blocks.set(block.name, [...(blocks.get(block.name) ?? []), block]);
  if (blocks.size > 0) {
    top.set('self', new Blocks(top));
    activation.imported.add('self');
  }
  return andThen(template.body(top), () => {
    const { parent } = activation;
    if (!parent) return undefined;
    activation.parent = undefined;
    run.out = parent.out;
    run.at = parent.site;
    return run.enter(() => run.timed('extends', startOf(parent.template), () => runLayer(parent.template, activation)));
  });
}

function startOf({ source }: Template): Site {
  return { source, offset: 0 };
}

/** The first of the named templates that exists. */
function findTemplate(names: Value, run: TemplateRun): Awaitable<Template | null> {
  const choices = sequenceOf(names)?.filter((name) => !(name instanceof Undefined)) ?? [names];
  let at = 0;
  return until(() => {
    const name = choices[at++];
    if (name instanceof Undefined) name.fail();
    return name === undefined ? null : run.environment.load(str(name), run.at);
  });
}

function requireTemplate(names: Value, run: TemplateRun): Awaitable<Template> {
  const wanted = (sequenceOf(names) ?? [names]).map((name) => (name instanceof Undefined ? '' : str(name)));
  return andThen(
    findTemplate(names, run),
    (template) =>
      template ??
      andThen(run.environment.explainMissing(wanted[0] ?? ''), (explanation) => {
        throw new ValueError(`TemplateNotFound: ${wanted.join(', ')}. ${explanation}`);
      }),
  );
}

/** With context, a template runs at every import. Without, it runs once in a render, and sees only the globals. */
function moduleOf(template: Template, scope: Scope, withContext: boolean): Awaitable<ImportedTemplate> {
  const { run } = scope;
  const known = withContext ? undefined : run.modules.get(template);
  if (known instanceof ImportedTemplate) return known;
  const activation = new Activation(run, withContext ? scope.snapshot() : run.environment.globals());
  return andThen(
    run.enter(() => run.capture(() => run.timed('import', startOf(template), () => runLayer(template, activation)))),
    (output) => {
      const module = new ImportedTemplate(template.source.file, output, activation);
      if (!withContext) run.modules.set(template, module);
      return module;
    },
  );
}

export function compileImport({ template, withContext, bindings, site }: ImportStatement): Execute {
  const bind = (module: ImportedTemplate, scope: Scope): undefined => {
    for (const { name, alias, site: nameSite } of bindings) {
      scope.run.at = nameSite;
      scope.set(alias, name === undefined ? module : exported(module, name, scope.run));
      if (scope === scope.activation.top) scope.activation.imported.add(alias);
    }
  };
  return withValue(template, site, (name, scope) =>
    andThen(requireTemplate(name, scope.run), (found) =>
      andThen(moduleOf(found, scope, withContext), (module) => bind(module, scope)),
    ),
  );
}

function exported(module: ImportedTemplate, name: string, run: TemplateRun): Value {
  const value = module.attribute(name);
  if (value !== undefined) return value;
  return run.undefined(
    () =>
      `the template '${module.file}' does not export the requested name '${name}'.${didYouMean(name, module.attributeNames())}`,
  );
}

export function compileInclude({ template, withContext, ignoreMissing, site }: IncludeStatement): Execute {
  const include = (found: Template, scope: Scope): Awaitable<unknown> => {
    const { run } = scope;
    if (withContext)
      return run.enter(() => run.timed('include', startOf(found), () => activate(found, run, scope.snapshot())));
    return andThen(moduleOf(found, scope, false), ({ output }) =>
      run.out.write(output.text, site, run.callers, output),
    );
  };
  return withValue(template, site, (names, scope) =>
    andThen((ignoreMissing ? findTemplate : requireTemplate)(names, scope.run), (found) =>
      andThen(found && include(found, scope), () => undefined),
    ),
  );
}

export function compileExtends(template: Expression, site: Site): Execute {
  return withValue(template, site, (name, { run, activation }) => {
    if (activation.parent) throw new ValueError('extended multiple times');
    return andThen(requireTemplate(name, run), (found) => {
      activation.parent = { template: found, site, out: run.out };
      // From here on, only the parent's output counts.
      run.out = new Output();
      return undefined;
    });
  });
}

export function compileBlock({ name, scoped, site }: BlockStatement): Execute {
  return (scope) => {
    const { activation, run } = scope;
    if (activation.parent) return undefined;
    const layers = activation.blocks.get(name) ?? [];
    run.at = site;
    if (layers[0]?.required) throw new ValueError(`Required block '${name}' not found`);
    return andThen(runBlock(layers, scoped ? scope : activation.top), () => undefined);
  };
}

function runBlock([block, ...inherited]: readonly Block[], outer: Scope): Awaitable<unknown> {
  const { run } = outer;
  const scope = outer.inner();
  const noParent = (): string => `there is no parent block called '${block?.name}'.`;
  scope.set('super', inherited.length > 0 ? new BlockReference(inherited, outer) : run.undefined(noParent));
  return run.enter(() => block?.body(scope));
}

class BlockReference extends TemplateObject {
  readonly typeName = 'BlockReference';

  constructor(
    private readonly layers: readonly Block[],
    private readonly scope: Scope,
  ) {
    super();
  }

  override attribute(name: string): Value | undefined {
    return name === 'super' && this.layers.length > 1
      ? new BlockReference(this.layers.slice(1), this.scope)
      : undefined;
  }

  override call(run: TemplateRun): Awaitable<Value> {
    const autoescape = run.callingScope?.autoescape;
    const output = run.capture(() => runBlock(this.layers, this.scope));
    return andThen(output, ({ text }) => (autoescape ? new Markup(text) : text));
  }
}

/** The `self` variable. */
class Blocks extends TemplateObject {
  readonly typeName = 'TemplateReference';

  constructor(private readonly top: Scope) {
    super();
  }

  override attribute(name: string): Value | undefined {
    const layers = this.top.activation.blocks.get(name);
    return layers && new BlockReference(layers, this.top);
  }
}
