import { p } from '../../../plugin/params.js';
import { defineState, failed, impossible, pending, type StateSpec, settled, succeeded } from '../../../plugin/state.js';
import { safe } from '../../../system/command/tool.js';
import { groupMembers } from '../../../system/packages/groups.js';
import { Packages } from '../../../system/packages/packages.js';
import { installParams } from '../../../system/packages/params.js';
import { dict } from '../../../value/value.js';
import { install, reporting } from './change.js';

export const group_installed: StateSpec = defineState({
  summary: "dnf: make sure that a group's mandatory and default packages are installed.",
  params: {
    name: safe.operand("The group's name or ID"),
    skip: p.strings('Default packages to leave out').default(null),
    include: p.strings('More packages to install').default(null),
    ...installParams,
  },
  toleratesUnknown: true,
  plan: async (a, ctx, { saltenv }) => {
    const packages = new Packages(ctx);
    const [members, installed] = [await groupMembers(packages, a.name, a), await packages.versions()];
    const needed = members.mandatory.filter((name) => a.skip.includes(name));
    if (needed.length > 0)
      return impossible(`The following mandatory packages cannot be skipped: ${needed.join(', ')}`);
    const required = [...members.mandatory, ...a.include];
    const wanted = [...required, ...members.default.filter((name) => !a.skip.includes(name))];
    // A group may list packages that no repository has for this architecture.
    const offers = await packages.offers(
      wanted.filter((name) => !installed.has(name)),
      a,
    );
    const due = [...offers].flatMap(([name, offer]) => (offer || a.include.includes(name) ? [name] : []));
    if (due.length === 0) return settled(`Group '${a.name}' is already installed`);
    const isPartial = Object.values(members).some((names) => names.some((name) => installed.has(name)));
    const predicted = `Group '${a.name}' ${isPartial ? 'is partially installed and will be updated' : 'will be installed'}`;
    return pending(predicted, dict(), () =>
      reporting('installing', async () => {
        const changes = await install(
          ctx,
          due.map((name) => ({ name, version: null })),
          { ...a, saltenv },
        );
        const now = await packages.versions();
        const missed = due.filter((name) => required.includes(name) && !now.has(name));
        if (missed.length > 0) return failed(`Failed to install the following packages: ${missed.join(', ')}`, changes);
        return succeeded(`Group '${a.name}' was ${isPartial ? 'updated' : 'installed'}`, changes);
      }),
    );
  },
});
