import { deepStrictEqual } from 'node:assert';
import { Fleet } from '../../test/support/fleet.js';
import { median } from './usage.js';

/** By name. Less is better for every one. */
export type Figures = Record<string, number>;

const PILLAR = { 'top.sls': "base: {'*': [app]}", 'app.sls': 'app: {port: 8080, owner: {{ grains.id }}}' };

const SERVICES = Array.from({ length: 40 }, (_, n) => `service${n}`);
export const FORTY_FILE_PILLAR = {
  'top.sls': `base: {'*': [${SERVICES}]}`,
  ...Object.fromEntries(
    SERVICES.map((name) => [
      `${name}.sls`,
      `${name}:\n{% for n in range(50) %}  backend{{ n }}: {client: {{ grains.id }}, port: {{ 8000 + n }}}\n{% endfor %}`,
    ]),
  ),
};

export async function seconds(work: () => Promise<unknown>) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/** The median time of a whole command, after one run that is not counted. Every run's output is checked. */
export async function timed(runs: number, command: () => Promise<unknown>, expected: unknown) {
  const times = [];
  for (let run = 0; run <= runs; run++)
    times.push(await seconds(async () => deepStrictEqual(await command(), expected)));
  return median(times.slice(1));
}

export async function inFleet(states: Record<string, string>, measure: (fleet: Fleet) => Promise<Figures>) {
  const fleet = new Fleet({ states, pillar: PILLAR });
  try {
    return await measure(fleet);
  } finally {
    await fleet.close();
  }
}
