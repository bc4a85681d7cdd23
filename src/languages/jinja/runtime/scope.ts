import type { Awaitable } from '../../../core/awaitable.js';
import type { Value } from '../../../value/value.js';
import type { TemplateRun } from './run.js';
import type { Site, TemplateSource } from './site.js';

export type Evaluate = (scope: Scope) => Awaitable<Value>;
export type LoopExit = 'break' | 'continue' | undefined;
export type Execute = (scope: Scope) => Awaitable<LoopExit>;

export interface Block {
  readonly name: string;
  readonly required: boolean;
  readonly body: Execute;
}

/** A compiled template. It holds nothing of any one render, so renders can share it. */
export interface Template {
  readonly source: TemplateSource;
  readonly body: Execute;
  readonly blocks: readonly Block[];
  /** The filters and tests that must exist before it runs. */
  readonly required: readonly { readonly kind: 'filter' | 'test'; readonly name: string; readonly site: Site }[];
}

/** One execution of a template, together with the templates that it extends. */
export class Activation {
  readonly top: Scope;
  /** Each block's definitions, from the most derived template's to the base's. */
  readonly blocks = new Map<string, Block[]>();
  /** Top-level names that came from an import, and so are not exported again. */
  readonly imported = new Set<string>();
  /** `extends` sets the parent, which runs once the current template's body has ended. */
  parent: { readonly template: Template; readonly site: Site; readonly out: TemplateRun['out'] } | undefined;

  constructor(
    run: TemplateRun,
    readonly context: ReadonlyMap<string, Value>,
  ) {
    this.top = new Scope(run, this, undefined, false);
  }
}

/** The variables of a template's top level, one turn of a loop, or one call of a macro. */
export class Scope {
  readonly variables = new Map<string, Value>();

  constructor(
    readonly run: TemplateRun,
    readonly activation: Activation,
    private readonly outer: Scope | undefined,
    readonly autoescape: boolean,
  ) {}

  inner(autoescape: boolean = this.autoescape): Scope {
    return new Scope(this.run, this.activation, this, autoescape);
  }

  get(name: string): Value | undefined {
    for (let scope: Scope | undefined = this; scope; scope = scope.outer) {
      const value = scope.variables.get(name);
      if (value !== undefined) return value;
    }
    return this.activation.context.get(name);
  }

  set(name: string, value: Value): void {
    this.variables.set(name, value);
    if (!this.outer) this.activation.imported.delete(name);
  }

  /** Every variable that is visible from here. Later assignments do not show in it. */
  snapshot(): Map<string, Value> {
    const all = this.outer?.snapshot() ?? new Map(this.activation.context);
    for (const [name, value] of this.variables) all.set(name, value);
    return all;
  }
}
