import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseJson } from '../../src/value/json.js';
import type { Dict } from '../../src/value/value.js';
import type { Comparison } from './recorded-output.js';

// test/fixtures/cases/README.md describes these fields.
export interface Entry {
  text?: string;
  base64?: string;
  link?: string;
  dir?: boolean;
  mode?: string;
}
export type Entries = Record<string, string | Entry>;

export interface Step extends Comparison {
  run: string[];
  on?: string;
  files?: Entries;
  live?: boolean;
  expect?: unknown;
  differs?: { why: string; expect: unknown };
}

export interface Case {
  name: string;
  states?: Entries;
  pillar?: Entries;
  files?: Entries;
  steps: Step[];
  tree?: Entries;
  pushed?: Entries;
}

export interface CaseFile {
  name: string;
  path: string;
  mode: 'local' | 'fleet' | 'host' | 'booted';
  cases: Case[];
  master?: object;
  minion?: object;
  pillar?: Entries;
  salt?: string;
  packages?: string[];
  debs?: { name: string; version: string; control?: string; postinst?: string }[];
  units?: string[];
  env?: Record<string, string>;
  before?: string[];
  after?: string[];
  /** The same file as a Value, as JavaScript would turn `1.0` into `1`. */
  exact: Dict;
}

const FOLDER = fileURLToPath(new URL('../fixtures/cases', import.meta.url));

export function caseFiles(): CaseFile[] {
  return readdirSync(FOLDER)
    .filter((name) => name.endsWith('.json'))
    .map((name) => {
      const path = join(FOLDER, name);
      const text = readFileSync(path, 'utf8');
      return { ...JSON.parse(text), name, path, exact: parseJson(text) };
    });
}
