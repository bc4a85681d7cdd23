import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';
import { tryTool } from '../command/tool.js';
import { isFile } from '../files/inspect.js';
import { readTextFile } from '../files/text-file.js';
import { compareRpmVersions } from './versions.js';

/** What `pkg.info_installed` asks. */
export interface DetailsRequest {
  readonly names: readonly string[];
  readonly failhard: boolean;
  readonly attr: readonly string[];
  readonly all_versions: boolean;
}

/** These separate fields and records, as no package's text has them. */
const [FIELD, RECORD] = ['\x1f', '\x1e'];

const DPKG_FIELDS = {
  status: 'db:Status-Abbrev',
  name: 'Package',
  revision: 'binary:Revision',
  architecture: 'Architecture',
  packager: 'Maintainer',
  summary: 'Summary',
  source: 'source:Package',
  version: 'Version',
  group: 'Section',
  vendor: 'Origin',
  url: 'Homepage',
  install_date: 'db-fsys:Last-Modified',
  description: 'Description',
};

const RPM_FIELDS = {
  name: '%{name}',
  edition: '%|epoch?{%{epoch}:}|%{version}-%{release}',
  relocations: '%|prefixes?{[%{prefixes} ]}:{(not relocatable)}|',
  version: '%{version}',
  vendor: '%{vendor}',
  release: '%{release}',
  epoch: '%|epoch?{%{epoch}}|',
  build_date_time_t: '%{buildtime}',
  build_date: '%{buildtime}',
  install_date_time_t: '%{installtime}',
  install_date: '%{installtime}',
  build_host: '%{buildhost}',
  group: '%{group}',
  source: '%{sourcerpm}',
  size: '%{longsize}',
  arch: '%{arch}',
  license: '%|license?{%{license}}|',
  signature: '%|dsaheader?{%{dsaheader:pgpsig}}:{%{rsaheader:pgpsig}}|',
  packager: '%|packager?{%{packager}}|',
  url: '%|url?{%{url}}|',
  summary: '%{summary}',
  description: '%{description}',
};

function typed(key: string, text: string): Value {
  if (key.endsWith('_time_t')) return Number(text);
  return key.endsWith('_date') ? new Date(Number(text) * 1000).toISOString().replace('.000', '') : text;
}

/** Each record starts with the separator, so that messages between records end up in a last field that has no key. */
function recordsIn(output: string, keys: readonly string[]): Dict[] {
  const [, ...records] = output.split(RECORD);
  return records.map((record) => {
    const texts = record.split(FIELD).map((text) => text.trim());
    return new Dict(keys.flatMap((key, at) => (texts[at] ? [[key, typed(key, texts[at])] as const] : [])));
  });
}

function formatOf(fields: readonly string[]): string {
  return `${RECORD}${fields.join(FIELD)}${FIELD}`;
}

export async function dpkgDetails(ctx: Context, request: DetailsRequest): Promise<Dict> {
  if (request.attr.length > 0 || request.all_versions) throw new CommandError("dpkg has no 'attr' or 'all_versions'.");
  const format = `--showformat=${formatOf(Object.values(DPKG_FIELDS).map((field) => `\${${field}}`))}`;
  const { retcode, stdout, stderr } = await tryTool(ctx, ['dpkg-query', '--show', format, '--', ...request.names]);
  if (retcode !== 0 && request.failhard) throw new CommandError(`Error getting packages information: ${stderr}`);
  const details = new Dict();
  for (const record of recordsIn(stdout, Object.keys(DPKG_FIELDS))) {
    const name = str(record.get('name') ?? '');
    if (str(record.get('status') ?? '')[1] !== 'i') continue;
    record.set('description', `${str(record.get('description') ?? '')}\n`).delete('status');
    const copyright = `/usr/share/doc/${name}/copyright`;
    const licences = new Set(isFile(copyright) ? readTextFile(copyright).text.match(/(?<=^License:).*/gm) : []);
    const license = [...new Set(Array.from(licences, (licence) => licence.trim()))].sort().join(', ');
    details.set(name, license ? record.set('license', license) : record);
  }
  return details;
}

export async function rpmDetails(ctx: Context, { names, attr, all_versions }: DetailsRequest): Promise<Dict> {
  const asked = attr.map((key) => key.replace(/^source_rpm$/, 'source'));
  const unknown = asked.find((key) => !Object.hasOwn(RPM_FIELDS, key));
  if (unknown)
    throw new CommandError(`There is no attribute '${unknown}'. rpm has ${Object.keys(RPM_FIELDS).join(', ')}.`);
  const fields = Object.entries(RPM_FIELDS).filter(
    ([key]) => asked.length === 0 || ['name', 'edition', ...asked].includes(key),
  );
  const query = ['rpm', '--query', '--queryformat', formatOf(fields.map(([, tag]) => tag))];
  const { stdout, stderr } = await tryTool(ctx, [...query, ...(names.length > 0 ? ['--', ...names] : ['--all'])], {
    env: { TZ: 'UTC' },
  });
  // The status is 1 for a package that is not installed too.
  if (!stdout.includes(RECORD) && /^error:/m.test(stderr)) throw new CommandError(stderr);
  const records = recordsIn(
    stdout,
    fields.map(([key]) => key),
  );
  const editionOf = (record: Dict): string => str(record.get('edition') ?? '');
  const byName = new Map<string, Dict[]>();
  for (const record of records.sort((a, b) => compareRpmVersions(editionOf(b), editionOf(a)))) {
    const name = str(record.get('name') ?? '');
    for (const key of all_versions ? ['name'] : ['name', 'edition']) record.delete(key);
    if (name !== 'gpg-pubkey') byName.set(name, [...(byName.get(name) ?? []), record]);
  }
  return new Dict(Array.from(byName, ([name, all]) => [name, all_versions ? all : (all[0] ?? null)]));
}
