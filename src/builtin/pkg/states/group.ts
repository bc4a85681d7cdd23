import { p } from '../../../plugin/params.js';
import { explained } from '../../../plugin/perform.js';
import { defineState, failed, impossible, pending, type StateSpec, settled, succeeded } from '../../../plugin/state.js';
import { safe } from '../../../system/command/tool.js';
import { providerOfState } from '../../../system/packages/own-packages.js';
import { installParams } from '../../../system/packages/params.js';
import { dict } from '../../../value/value.js';
import { reporting } from './change.js';

export const group_installed: StateSpec = defineState({
  summary: "dnf and pacman: make sure that a group's mandatory and default packages are installed.",
  params: {
    name: safe.operand("The group's name or ID"),
    skip: p.strings('Default packages to leave out').default(null),
    include: p.strings('More packages to install').default(null),
    ...installParams,
  },
  toleratesUnknown: true,
  plan: async (a, ctx, site) => {
    const [packages, request] = [await providerOfState(ctx, site), { ...a, saltenv: site.saltenv }];
    const lead = `An error was encountered while installing/updating group '${a.name}': `;
    const [members, installed] = [await explained(lead, packages.groupMembers(a.name, a)), await packages.versions()];
    const needed = members.mandatory.filter((name) => a.skip.includes(name));
    if (needed.length > 0)
      return impossible(`The following mandatory packages cannot be skipped: ${needed.join(', ')}`);
    const required = [...members.mandatory, ...a.include];
    const wanted = [...new Set([...required, ...members.default.filter((name) => !a.skip.includes(name))])];
    // A group may list packages that no repository has for this architecture.
    const missing = wanted.filter((name) => !installed.has(name)).map((name) => ({ name, version: null }));
    const offers = await packages.installable(missing, request);
    const due = missing.filter(({ name }) => offers.get(name) !== undefined || a.include.includes(name));
    if (due.length === 0) return settled(`Group '${a.name}' is already installed`);
    const isPartial = Object.values(members).some((names) => names.some((name) => installed.has(name)));
    const predicted = `Group '${a.name}' ${isPartial ? 'is partially installed and will be updated' : 'will be installed'}`;
    return pending(predicted, dict(), () =>
      reporting('installing', async () => {
        const changes = await packages.installNewest(due, request);
        const now = await packages.versions();
        const missed = due.map(({ name }) => name).filter((name) => required.includes(name) && !now.has(name));
        if (missed.length > 0) return failed(`Failed to install the following packages: ${missed.join(', ')}`, changes);
        return succeeded(`Group '${a.name}' was ${isPartial ? 'updated' : 'installed'}`, changes);
      }),
    );
  },
});
