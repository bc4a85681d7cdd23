import { onTestFinished, vi } from 'vitest';
import type { CaseFile } from './case-files.js';
import type { Stage } from './case-stage.js';
import { buildDeb, indexDebs } from './deb-repository.js';
import { bootSystemd } from './private-systemd.js';
import { installPackages, sh } from './throwaway-host.js';

const DEBS = '/srv/case-debs';

export type CaseHost = Awaited<ReturnType<typeof prepareHost>>;

/** Gives the throwaway host what the cases of a file need. */
export async function prepareHost({ packages, debs, units, env = {}, before = [], after = [] }: CaseFile) {
  if (packages) installPackages(...packages);
  for (const { name, version, ...rest } of debs ?? []) buildDeb(DEBS, name, version, rest);
  if (debs) indexDebs(DEBS);
  const systemd = units && (await bootSystemd(...units));
  const enter = systemd?.enter.split(' ') ?? [];

  /** Prepares for one case, and undoes that when its test ends. */
  function begin(stage: Stage) {
    const fill = (text: string) => text.replaceAll('@ROOT@', stage.fleet.dir);
    const run = (lines: string[]) => sh(fill(lines.join('\n')), enter);
    onTestFinished(() => {
      vi.unstubAllEnvs();
      run(after);
    });
    run(before);
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, fill(value));
    if (systemd) stage.under = [...enter, '-W', stage.work];
  }

  async function close() {
    await systemd?.halt();
    sh(`rm -rf ${DEBS}`);
  }
  return { begin, close };
}
