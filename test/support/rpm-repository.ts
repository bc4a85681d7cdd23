import { existsSync, readFileSync } from 'node:fs';
import { writeTree } from './folders.js';
import { serve } from './http-servers.js';
import { sh } from './throwaway-host.js';

/** Builds a package in `folder`/noarch. `more` adds lines to its spec, and `files` to its list of files. */
export function buildRpm(folder: string, name: string, version: string, more = '', files = '') {
  const spec = `Name: ${name}\nVersion: ${version}\nRelease: 1\nSummary: For tests\nLicense: MIT\nBuildArch: noarch\n${more}`;
  writeTree('/tmp/specs', { 'test.spec': `${spec}\n%description\nFor tests\n%files\n${files}` });
  sh(`rpmbuild --quiet -bb --define '_rpmdir ${folder}' /tmp/specs/test.spec`);
}

/** The URL of a folder, for the current test. Package managers may keep no copy of what a `file:` repository has. */
export async function serveRepository(folder: string) {
  const address = await serve(({ url }, response) => {
    if (existsSync(folder + url)) response.end(readFileSync(folder + url));
    else response.writeHead(404).end();
  });
  return `http://${address}`;
}
