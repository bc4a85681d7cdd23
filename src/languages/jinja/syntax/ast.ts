import type { Value } from '../../../value/value.js';
import type { BinaryOperator, Comparison } from '../python/operators.js';
import type { Site } from '../runtime/site.js';

export interface CallArguments {
  readonly positional: readonly Expression[];
  readonly named: readonly (readonly [string, Expression])[];
  readonly spread?: Expression;
  readonly spreadNamed?: Expression;
}

/** A filter or test with its arguments, apart from the value that it is applied to. */
export interface Application {
  readonly kind: 'filter' | 'test';
  readonly name: string;
  readonly args: CallArguments;
  readonly site: Site;
}

export interface CallExpression {
  readonly type: 'call';
  readonly callee: Expression;
  readonly args: CallArguments;
  readonly site: Site;
}

export type Expression = { readonly site: Site } & (
  | { readonly type: 'constant'; readonly value: Value }
  | { readonly type: 'name'; readonly name: string }
  | { readonly type: 'list' | 'tuple'; readonly items: readonly Expression[] }
  /** Keys and values alternate. */
  | { readonly type: 'dict'; readonly items: readonly Expression[] }
  | { readonly type: 'attribute'; readonly owner: Expression; readonly name: string }
  | { readonly type: 'item'; readonly owner: Expression; readonly key: Expression }
  | { readonly type: 'slice'; readonly owner: Expression; readonly bounds: readonly Expression[] }
  | { readonly type: 'not' | 'negative' | 'positive'; readonly operand: Expression }
  | { readonly type: 'and' | 'or'; readonly left: Expression; readonly right: Expression }
  | {
      readonly type: 'binary';
      readonly operator: BinaryOperator;
      readonly left: Expression;
      readonly right: Expression;
    }
  | { readonly type: 'compare'; readonly first: Expression; readonly links: readonly ComparisonLink[] }
  | { readonly type: 'choice'; readonly test: Expression; readonly yes: Expression; readonly no?: Expression }
  | { readonly type: 'apply'; readonly subject: Expression; readonly application: Application }
  | CallExpression
);

export interface ComparisonLink {
  readonly operator: Comparison;
  readonly operand: Expression;
  readonly site: Site;
}

/** The left side of an assignment. */
export type AssignmentTarget =
  | { readonly type: 'name'; readonly name: string }
  | { readonly type: 'field'; readonly namespace: string; readonly name: string }
  | { readonly type: 'unpack'; readonly targets: readonly AssignmentTarget[] };

export type Body = readonly Statement[];

export interface MacroDefinition {
  readonly name: string;
  readonly params: readonly { readonly name: string; readonly fallback?: Expression }[];
  readonly body: Body;
  /** Every variable that the body reads. A macro takes `varargs`, `kwargs` or `caller` only if it reads them. */
  readonly reads: ReadonlySet<string>;
}

export interface ForStatement {
  readonly type: 'for';
  readonly target: AssignmentTarget;
  readonly items: Expression;
  readonly condition?: Expression;
  readonly recursive: boolean;
  readonly body: Body;
  readonly otherwise: Body;
  readonly site: Site;
}

export interface BlockStatement {
  readonly type: 'block';
  readonly name: string;
  readonly scoped: boolean;
  readonly required: boolean;
  readonly body: Body;
  readonly site: Site;
}

export interface ImportStatement {
  readonly type: 'import';
  readonly template: Expression;
  readonly withContext: boolean;
  /** Each variable to set, and the exported name that it takes; with no name it takes the whole module. */
  readonly bindings: readonly { readonly alias: string; readonly name?: string; readonly site: Site }[];
  readonly site: Site;
}

export interface IncludeStatement {
  readonly type: 'include';
  readonly template: Expression;
  readonly withContext: boolean;
  readonly ignoreMissing: boolean;
  readonly site: Site;
}

export type Statement = { readonly site: Site } & (
  | { readonly type: 'text'; readonly text: string }
  | { readonly type: 'print' | 'do' | 'extends'; readonly value: Expression }
  | { readonly type: 'if'; readonly test: Expression; readonly body: Body; readonly otherwise: Body }
  | { readonly type: 'set'; readonly target: AssignmentTarget; readonly value: Expression }
  /** This statement filters its body's output, then assigns it or, with no target, prints it. */
  | {
      readonly type: 'capture';
      readonly target?: AssignmentTarget;
      readonly filters: readonly Application[];
      readonly body: Body;
    }
  | {
      readonly type: 'with';
      readonly targets: readonly AssignmentTarget[];
      readonly values: readonly Expression[];
      readonly body: Body;
    }
  | { readonly type: 'autoescape'; readonly value: Expression; readonly body: Body }
  | { readonly type: 'profile'; readonly body: Body }
  | { readonly type: 'macro'; readonly macro: MacroDefinition }
  | { readonly type: 'call'; readonly call: CallExpression; readonly caller: MacroDefinition }
  | { readonly type: 'break' | 'continue' }
  | ForStatement
  | BlockStatement
  | ImportStatement
  | IncludeStatement
);

export const NO_ARGUMENTS: CallArguments = { positional: [], named: [] };
