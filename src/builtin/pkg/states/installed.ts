import { CommandError } from '../../../core/errors.js';
import { type Args, p } from '../../../plugin/params.js';
import { hasOwnFunction, mappingOf } from '../../../plugin/perform.js';
import { defineState, type Plan, type Report, type StateSpec, settled } from '../../../plugin/state.js';
import { switchParam } from '../../../plugin/switch-param.js';
import { type HoldStep, holdSteps, takeHoldSteps } from '../../../system/packages/holds.js';
import { describe, type InstallRequest } from '../../../system/packages/install.js';
import { providerOfState } from '../../../system/packages/own-packages.js';
import { expandName, type PackageProvider } from '../../../system/packages/packages.js';
import {
  installParams,
  type PackageTarget,
  sourcesParam,
  targetParams,
  targetsOf,
} from '../../../system/packages/params.js';
import { meeting } from '../../../system/packages/versions.js';
import { str } from '../../../value/repr.js';
import { Dict, dict } from '../../../value/value.js';
import { aggregatePackages } from './aggregate.js';
import { reporting } from './change.js';
import { withSaltpanForSalt } from './salt-names.js';

const params = {
  name: p.str("The package's name"),
  ...targetParams,
  sources: sourcesParam,
  refresh: switchParam("Refresh the repositories' lists first; by default once in a run, if there is work").optional(),
  hold: switchParam('Hold the packages, or release them').optional(),
  allow_updates: switchParam(
    'Accept a newer version than the one given. As in Salt, it has no effect with `sources`',
  ).default(false),
  ...installParams,
  skip_suggestions: p.bool('Accepted for compatibility: similar names are never looked up').default(false),
  resolve_capabilities: p.bool('Accepted for compatibility: virtual packages are always resolved').default(false),
  pkg_verify: p.unsupported("A package's files are not checked.", false),
};

type Request = Args<typeof params> & InstallRequest;

/** Salt lists the installed packages in its comment only below this many characters, and the others up to this count. */
const LIST_LIMIT = 20;

function counted(count: number): string {
  return count > 1 ? `${count} targeted packages were` : '1 targeted package was';
}

function namesOf(targets: readonly PackageTarget[]): string {
  return targets.map(({ name }) => name).join(', ');
}

function described(targets: readonly PackageTarget[]): string {
  return targets.map(describe).join(', ');
}

/** One `pkg.installed` state, from inspection to its report. */
class Installation {
  #refreshed = false;

  constructor(
    private readonly packages: PackageProvider,
    private readonly request: Request,
  ) {}

  async plan(named: readonly PackageTarget[]): Promise<Plan> {
    const targets = await this.#withLatestResolved(named);
    const unmet = await this.#unmet(targets);
    const again = this.request.reinstall ? targets.filter((target) => !unmet.includes(target)) : [];
    const markedForPurge = await this.packages.versions('purge_desired');
    const unpurge = targets.filter(({ name }) => markedForPurge.has(name));
    if (unmet.length + again.length + unpurge.length === 0) return this.#planHolds(targets);
    return {
      predicted: { result: null, comment: '', changes: new Dict() },
      predict: () => this.#predict(unmet, again, unpurge),
      apply: () => reporting('installing', () => this.#apply(targets, unmet, again, unpurge)),
    };
  }

  async #refresh(): Promise<void> {
    if (!this.#refreshed) await this.packages.refresh(this.request.refresh, this.request);
    this.#refreshed = true;
  }

  async #withLatestResolved(targets: readonly PackageTarget[]): Promise<readonly PackageTarget[]> {
    const names = targets.filter(({ version }) => version === 'latest').map(({ name }) => name);
    if (names.length === 0) return targets;
    await this.#refresh();
    const [newer, installed] = [await this.packages.newer(names, this.request), await this.packages.versions()];
    return targets.map(({ name, version }) => ({
      name,
      version: version === 'latest' ? newer.get(name) || (installed.get(name)?.at(-1) ?? null) : version,
    }));
  }

  async #unmet(targets: readonly PackageTarget[]): Promise<PackageTarget[]> {
    const unmet: PackageTarget[] = [];
    for (const target of targets) if (!(await this.#isMet(target))) unmet.push(target);
    return unmet;
  }

  async #isMet({ name, version, source }: PackageTarget): Promise<boolean> {
    const { packages, request } = this;
    const installed = await packages.versions();
    const have = expandName(packages.normalized(name), installed).flatMap((each) => installed.get(each) ?? []);
    if (have.length === 0) return version === null && source === undefined && this.#isVirtualAndProvided(name);
    if (source === undefined)
      return version === null || (await meeting(have, version, packages.compare, request)).length > 0;
    const inFile = await packages.versionInFile(source, request);
    return inFile === undefined || have.includes(inFile);
  }

  /** That `vim-nox` provides `vim` is not enough, since a real package has that name. */
  async #isVirtualAndProvided(name: string): Promise<boolean> {
    if (!(await this.packages.isProvided(name))) return false;
    await this.#refresh();
    return (await this.packages.newer([name], this.request)).get(name) === '';
  }

  async #holdSteps(targets: readonly PackageTarget[]): Promise<HoldStep[]> {
    const { hold } = this.request;
    if (hold === null) return [];
    const names = targets.map(({ name }) => name);
    const steps = await holdSteps(this.packages, names, hold);
    return steps.sort((a, b) => Number(b.needed) - Number(a.needed));
  }

  async #planHolds(targets: readonly PackageTarget[]): Promise<Plan> {
    const pinned = targets.some(({ version }) => version !== null);
    const comment = `All specified packages are already installed${pinned ? ' and are at the desired version' : ''}`;
    const steps = await this.#holdSteps(targets);
    const predicted = [comment, ...steps.map((step) => step.predicted)].join('.\n');
    if (!steps.some(({ needed }) => needed)) return settled(predicted);
    return {
      predicted: { result: null, comment: predicted, changes: new Dict() },
      apply: async () => {
        const changes = new Dict();
        const { result, comments } = await this.#takeHolds(steps, changes);
        return { result, comment: [comment, ...comments].join('.\n'), changes };
      },
    };
  }

  /** Adds each hold to its package's entry in `changes`. */
  async #takeHolds(steps: readonly HoldStep[], changes: Dict): Promise<{ result: boolean; comments: string[] }> {
    const records = await takeHoldSteps(this.packages, steps);
    for (const [name, record] of records) {
      const layers = [changes.get(name), record.get('changes')].map(mappingOf);
      if (!layers[1]?.size) continue;
      const side = (key: string): string =>
        layers
          .map((layer) => layer.get(key))
          .filter(Boolean)
          .join('\n');
      changes.set(name, dict({ old: side('old'), new: side('new') }));
    }
    const all = [...records.values()];
    return {
      result: all.every((record) => record.get('result')),
      comments: all.map((record) => str(record.get('comment') ?? '')),
    };
  }

  async #predict(
    unmet: readonly PackageTarget[],
    again: readonly PackageTarget[],
    unpurge: readonly PackageTarget[],
  ): Promise<Report> {
    const { packages, request } = this;
    // The repository that `fromrepo` names may be waiting for an earlier state to add it.
    const anywhere = { ...request, fromrepo: null, repo: null, enablerepo: [] };
    const named = unmet.filter(({ version, source }) => source === undefined && !/^[<>!]/.test(version ?? ''));
    const newer = await packages.installable(named, anywhere);
    const keys = [...unmet, ...unpurge].map(({ name }) => name).concat(again.map(describe));
    const changes = new Dict(keys.map((key) => [key, dict({ new: newer.get(key) || 'installed', old: '' })]));
    const comments = [
      unmet.length > 0 && `The following packages would be installed/updated: ${namesOf(unmet)}`,
      unpurge.length > 0 &&
        `The following packages would have their selection status changed from 'purge' to 'install': ${namesOf(unpurge)}`,
      again.length > 0 && `The following packages would be reinstalled: ${described(again)}`,
    ];
    return { result: null, comment: comments.filter(Boolean).join('\n'), changes };
  }

  async #apply(
    targets: readonly PackageTarget[],
    unmet: PackageTarget[],
    again: PackageTarget[],
    unpurge: PackageTarget[],
  ): Promise<Report> {
    const { packages, request } = this;
    const due = [...unmet, ...again];
    if (due.length > 0) await this.#refresh();
    const changes = due.length > 0 ? await packages.install(due, request) : new Dict();
    if (unpurge.length > 0) {
      await packages.setHolds(
        unpurge.map(({ name }) => name),
        false,
      );
      changes.set('purge_desired', new Dict(unpurge.map(({ name }) => [name, dict({ old: 'purge', new: 'install' })])));
    }
    const missed = await this.#unmet(unmet.filter(({ name, source }) => source === undefined || !changes.has(name)));
    const done = unmet.filter((target) => !missed.includes(target));
    const kept = targets.filter((target) => !due.includes(target));
    const holds = await this.#holdSteps(targets.filter((target) => !missed.includes(target)))
      .then((steps) => this.#takeHolds(steps, changes))
      .catch((error: unknown) => {
        if (!(error instanceof CommandError)) throw error;
        return { result: false, comments: [error.message] };
      });
    const comments = [
      missed.length > 0 && `The following packages failed to install/update: ${described(missed)}`,
      done.length > 0 &&
        (described(done).length < LIST_LIMIT
          ? `The following packages were installed/updated: ${described(done)}`
          : `${counted(done.length)} installed/updated.`),
      ...holds.comments,
      kept.length > 0 &&
        (kept.length <= LIST_LIMIT
          ? `The following packages were already installed: ${described(kept)}`
          : `${counted(kept.length)} already installed`),
      ...again.map((target) => `Package ${describe(target)} was reinstalled.`),
    ];
    return { result: missed.length === 0 && holds.result, comment: comments.filter(Boolean).join('\n'), changes };
  }
}

export const installed: StateSpec = defineState({
  summary: 'Make sure that packages are installed, at the given versions if any.',
  params,
  toleratesUnknown: true,
  aggregate: aggregatePackages,
  plan: async (a, ctx, site) => {
    const written = targetsOf(a);
    if (written.length === 0) return settled('No packages to install provided');
    const packages = await providerOfState(ctx, site, written);
    const named = await withSaltpanForSalt(written, packages, site);
    const targets = a.normalize
      ? named.map((target) => ({ ...target, name: packages.normalized(target.name) }))
      : named;
    const cannotHold = a.hold !== null && !(await hasOwnFunction(ctx, 'pkg.hold'));
    if (cannotHold) site.warn("The argument 'hold' has no effect, as the provider has no pkg.hold.");
    return new Installation(packages, { ...a, hold: cannotHold ? null : a.hold, saltenv: site.saltenv }).plan(targets);
  },
});
