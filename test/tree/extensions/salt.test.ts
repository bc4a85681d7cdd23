import { expect, test } from 'vitest';
import { masterless } from '../../support/masterless.js';

test('with no Salt, one of its names comes with the way to get it, and a slip with the nearest name', async () => {
  const { call } = await masterless({ config: { python_executable: '/no/such/python' } });
  await expect(call('sqlite3.version')).rejects.toThrow(
    "there is no Salt here to take it from. Install Salt's packages",
  );
  await expect(call('test.pign')).rejects.toThrow(/^'test.pign' is not available. Did you mean 'test.ping'\?$/);
});
