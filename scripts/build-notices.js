// The bundles inline libraries whose licences ask that their notices travel with every copy.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const PACKAGE_FOLDER = /^.*node_modules\/(?:@[^/]+\/)?[^/]+/;
const NOTICE_FILE = /^(licen[cs]e|copying|notice)/i;

/** `builds` are esbuild's results, which record what it read. */
export function writeNotices(root, builds) {
  const inputs = builds.flatMap(({ metafile }) => Object.keys(metafile.inputs));
  const folders = new Set(inputs.flatMap((path) => PACKAGE_FOLDER.exec(path) ?? []));
  const notices = [...folders].sort().map((folder) => noticeOf(join(root, folder)));
  writeFileSync(join(root, 'dist/NOTICES.txt'), notices.join('\n\n'));
}

function noticeOf(folder) {
  const read = (name) => readFileSync(join(folder, name), 'utf8');
  const { name, version, license = 'see below' } = JSON.parse(read('package.json'));
  const texts = readdirSync(folder)
    .filter((file) => NOTICE_FILE.test(file))
    .map(read);
  // Some packages keep the text in their README instead.
  if (texts.length === 0) texts.push(/^#+ licen[cs]e\s+(.*)/ims.exec(readmeOf(folder))?.[1] ?? '');
  return [`==== ${name} ${version} (${license})`, ...texts].join('\n\n');
}

function readmeOf(folder) {
  const name = readdirSync(folder).find((file) => /^readme/i.test(file));
  return name ? readFileSync(join(folder, name), 'utf8') : '';
}
