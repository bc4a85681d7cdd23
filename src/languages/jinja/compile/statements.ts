import { type Awaitable, andThen } from '../../../core/awaitable.js';
import { str } from '../../../value/repr.js';
import { truthy, type Value } from '../../../value/value.js';
import { escapeHtml, Markup } from '../runtime/objects.js';
import type { Execute, LoopExit, Scope } from '../runtime/scope.js';
import type { Site } from '../runtime/site.js';
import { mapInTurn } from '../runtime/waiting.js';
import type { Body, Statement } from '../syntax/ast.js';
import { assign } from './assignment.js';
import { compileBlock, compileExtends, compileImport, compileInclude } from './composition.js';
import { compileAll, compileApplication, compileCall, withValue } from './expressions.js';
import { compileFor } from './loop.js';
import { compileMacro } from './macro.js';

type StatementOf<Type extends Statement['type']> = Statement & { readonly type: Type };

export function compileBody(body: Body): Execute {
  const steps = body.map(compileStatement);
  const [only] = steps;
  if (only && steps.length === 1) return only;
  const runFrom = (start: number, scope: Scope): Awaitable<LoopExit> => {
    for (let at = start; at < steps.length; at++) {
      const flow = steps[at]?.(scope);
      if (flow instanceof Promise) return flow.then((ended) => ended ?? runFrom(at + 1, scope));
      if (flow) return flow;
    }
    return undefined;
  };
  return (scope) => runFrom(0, scope);
}

function compileStatement(node: Statement): Execute {
  const { site } = node;
  switch (node.type) {
    case 'text':
      return ({ run }) => {
        run.at = site;
        return void run.out.write(node.text, site, run.callers, 'literal');
      };
    case 'print':
      return withValue(node.value, site, (value, scope) => print(value, scope, site));
    case 'do':
      return withValue(node.value, site, () => undefined);
    case 'set':
      return withValue(node.value, site, (value, scope) => void assign(node.target, value, scope));
    case 'if': {
      const [body, otherwise] = [compileBody(node.body), compileBody(node.otherwise)];
      return withValue(node.test, node.test.site, (value, scope) => (truthy(value) ? body(scope) : otherwise(scope)));
    }
    case 'for':
      return compileFor(node, compileBody(node.body), compileBody(node.otherwise));
    case 'break':
    case 'continue':
      return () => node.type;
    case 'capture':
      return compileCapture(node);
    case 'with':
      return compileWith(node);
    case 'autoescape': {
      const body = compileBody(node.body);
      return withValue(node.value, site, (value, scope) => body(scope.inner(truthy(value))));
    }
    case 'profile': {
      const body = compileBody(node.body);
      return (scope) => scope.run.timed('profile', site, () => body(scope));
    }
    case 'macro': {
      const define = compileMacro(node.macro, compileBody(node.macro.body));
      return (scope) => void scope.set(node.macro.name, define(scope));
    }
    case 'call': {
      const invoke = compileCall(node.call, compileMacro(node.caller, compileBody(node.caller.body)));
      return (scope) => andThen(invoke(scope), (result) => void scope.run.write(str(result), site));
    }
    case 'block':
      return compileBlock(node);
    case 'extends':
      return compileExtends(node.value, site);
    case 'import':
      return compileImport(node);
    case 'include':
      return compileInclude(node);
  }
}

function print(value: Value, { run, autoescape }: Scope, site: Site): undefined {
  const { screen } = run.environment;
  // A macro's output has been screened already, piece by piece.
  const shown = screen && !(typeof value === 'string' && run.traceOf(value)) ? screen(value) : value;
  const text = typeof shown === 'string' ? shown : run.environment.print(shown);
  run.write(autoescape && !(value instanceof Markup) ? escapeHtml(text) : text, site);
}

function compileCapture(node: StatementOf<'capture'>): Execute {
  const { target, site } = node;
  const body = compileBody(node.body);
  const filters = node.filters.map(compileApplication);
  const finish = (text: string, scope: Scope, inner: Scope): Awaitable<LoopExit> => {
    let value: Value = scope.autoescape ? new Markup(text) : text;
    const filtered = mapInTurn(filters, (filter) =>
      andThen(filter(value, inner), (result) => {
        value = result;
      }),
    );
    return andThen(filtered, () => void (target ? assign(target, value, scope) : scope.run.write(str(value), site)));
  };
  return (scope) => {
    const inner = scope.inner();
    let flow: LoopExit;
    const captured = scope.run.capture(() =>
      andThen(body(inner), (ended) => {
        flow = ended;
      }),
    );
    return andThen(captured, ({ text }) => flow ?? finish(text, scope, inner));
  };
}

function compileWith(node: StatementOf<'with'>): Execute {
  const [evaluate, body] = [compileAll(node.values), compileBody(node.body)];
  return (scope) =>
    andThen(evaluate(scope), (values) => {
      const inner = scope.inner();
      scope.run.at = node.site;
      for (const [at, target] of node.targets.entries()) assign(target, values[at] ?? null, inner);
      return body(inner);
    });
}
