import { defineState, type StateSpec, settled } from '../../plugin/state.js';
import { nothingToRemove, planChange, planObject, removal } from '../../system/databases/objects.js';
import { objectName, Psql, stateParams } from './psql.js';

type Action = (psql: Psql, name: string) => Promise<unknown>;

/** The `absent` state of an object that is known by its name alone. */
export function absentState(kind: string, find: Action, drop: Action): StateSpec {
  return defineState({
    summary: `Make sure that a ${kind.toLowerCase()} does not exist.`,
    params: { name: objectName(`The ${kind.toLowerCase()}`), ...stateParams },
    plan: (a, ctx, site) => {
      const psql = Psql.forState(ctx, a);
      return planObject(site, find(psql, a.name), (found) =>
        found
          ? planChange({ ...removal(kind, a.name), make: () => drop(psql, a.name) })
          : settled(nothingToRemove(kind, a.name)),
      );
    },
  });
}
