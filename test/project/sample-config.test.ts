import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { loadConfig } from '../../src/config/load.js';
import { tempFolder } from '../support/folders.js';

test.each(['master', 'minion'] as const)(
  'every setting in the sample %s file is accepted once uncommented',
  async (role) => {
    const sample = readFileSync(new URL(`../../conf/${role}`, import.meta.url), 'utf8');
    const uncommented = sample.replace(/^#(?=[a-z]| {2})/gm, '');
    const { opts, warnings } = await loadConfig(role, tempFolder({ [role]: uncommented }));
    expect(warnings).toEqual([]);
    expect(opts.get('log_file')).toBe(`/var/log/salt/${role}`);
  },
);
