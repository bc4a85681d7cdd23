import { readFileSync } from 'node:fs';
import { afterEach, expect, test, vi } from 'vitest';
import { SourceError } from '../../../src/core/source-error.js';
import { masterless } from '../../support/masterless.js';
import { toDict } from '../../support/values.js';
import { asSls } from './requests.js';

interface Group {
  config?: object;
  /** What Salt renders each template to, or null where it fails. Refresh with scripts/record-templates.py. */
  probes: Record<string, string | null>;
}

const recorded = JSON.parse(readFileSync(new URL('../../fixtures/jinja/probes.json', import.meta.url), 'utf8'));

afterEach(() => void vi.unstubAllEnvs());

test.each(Object.entries<Group>(recorded.groups))('renders as Salt does: %s', async (_, { config, probes }) => {
  vi.stubEnv('TZ', 'UTC');
  const minion = await masterless({ states: recorded.files, config });
  const ctx = minion.ctx.derive({ grains: toDict(recorded.grains), pillar: toDict(recorded.pillar) });
  const differences = [];
  for (const [source, salt] of Object.entries(probes)) {
    const ours = await ctx.render({ ...asSls(source, 'jinja'), honourShebang: false }).then(
      ({ data }) => data,
      (error) => error,
    );
    if (salt === null ? !(ours instanceof SourceError) : ours !== salt)
      differences.push({ source, salt, ours: String(ours) });
  }
  expect(differences).toEqual([]);
});
