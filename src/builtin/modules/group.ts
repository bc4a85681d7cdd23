import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { type Dict, dict } from '../../value/value.js';
import { allGroups, findGroup, type Group } from '../system/accounts.js';

const root = p.unsupported("Only this system's own groups can be read.");

function describe(group: Group | undefined): Dict {
  return dict(group && { ...group, members: [...group.members] });
}

export const functions: FunctionTable = {
  info: defineFunction({
    summary: 'Describe a group, or give an empty mapping if there is none.',
    params: { name: p.str("The group's name"), root },
    run: (a) => findGroup(a.name).then(describe),
  }),
  getent: defineFunction({
    summary: 'Describe every group.',
    params: { refresh: p.bool('Groups are always read afresh').default(false), root },
    run: async () => (await allGroups()).map(describe),
  }),
};
