import { execFile } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { tempFolder } from '../support/folders.js';

test('the demo pings, applies the example tree, pushes a file and cleans up', async () => {
  const scratch = tempFolder();
  const script = fileURLToPath(new URL('../../scripts/demo.js', import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, [script], {
    env: { ...process.env, TMPDIR: scratch },
  });
  for (const id of ['web1', 'web2', 'db1']) expect(stdout).toContain(`${id}:\n    True`);
  expect(stdout).toContain('Succeeded: 3 (changed=3)');
  expect(stdout).toContain('server_name web1.example.com;\nlisten 80;\nlisten 443;');
  expect(readdirSync(scratch)).toEqual([]);
});
