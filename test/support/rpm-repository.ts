import { writeTree } from './folders.js';
import { sh } from './throwaway-host.js';

/** Builds a package in `folder`/noarch. `more` adds lines to its spec, and `files` to its list of files. */
export function buildRpm(folder: string, name: string, version: string, more = '', files = '') {
  const spec = `Name: ${name}\nVersion: ${version}\nRelease: 1\nSummary: For tests\nLicense: MIT\nBuildArch: noarch\n${more}`;
  writeTree('/tmp/specs', { 'test.spec': `${spec}\n%description\nFor tests\n%files\n${files}` });
  sh(`rpmbuild --quiet -bb --define '_rpmdir ${folder}' /tmp/specs/test.spec`);
}
