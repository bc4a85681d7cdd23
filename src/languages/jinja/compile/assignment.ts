import { ValueError } from '../../../core/errors.js';
import type { Value } from '../../../value/value.js';
import { listOf } from '../python/sequences.js';
import { JinjaNamespace } from '../runtime/objects.js';
import type { Scope } from '../runtime/scope.js';
import type { AssignmentTarget } from '../syntax/ast.js';

export function assign(target: AssignmentTarget, value: Value, scope: Scope): void {
  if (target.type === 'name') scope.set(target.name, value);
  else if (target.type === 'unpack') unpack(target.targets, value, scope);
  else {
    const owner = scope.get(target.namespace);
    if (!(owner instanceof JinjaNamespace)) {
      throw new ValueError('cannot assign attribute on non-namespace object. To change a mapping, use its update()');
    }
    owner.fields.set(target.name, value);
  }
}

function unpack(targets: readonly AssignmentTarget[], value: Value, scope: Scope): void {
  const items = listOf(value);
  if (items.length !== targets.length) {
    const amount = items.length > targets.length ? 'too many' : 'not enough';
    const advice = typeof value === 'string' ? ". To loop over a mapping's keys and values, use .items()" : '';
    throw new ValueError(`${amount} values to unpack (expected ${targets.length}, got ${items.length})${advice}`);
  }
  for (const [at, target] of targets.entries()) assign(target, items[at] ?? null, scope);
}
