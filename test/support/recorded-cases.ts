import { isUtf8 } from 'node:buffer';
import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { dumpJson, parseJson } from '../../src/value/json.js';
import { traverse } from '../../src/value/lookup.js';
import type { Dict, Value } from '../../src/value/value.js';
import { Fleet, type Node } from './fleet.js';
import { removeFolder, writeTree } from './folders.js';
import { type Comparison, comparable, JID, withStandIns } from './recorded-output.js';
import { saltCallHere } from './salt-call-here.js';
import { toDict } from './values.js';

interface Entry {
  text?: string;
  base64?: string;
  link?: string;
  dir?: boolean;
  mode?: string;
}
type Entries = Record<string, string | Entry>;

interface Case {
  name: string;
  states?: Entries;
  pillar?: Entries;
  files?: Entries;
  steps: (Comparison & { run: string[]; on?: string; files?: Entries })[];
  tree: Entries;
  pushed?: Entries;
}

const CASES = fileURLToPath(new URL('../fixtures/cases', import.meta.url));
const GRAINS = {
  web1: { roles: ['web', 'cache'], tier: 'prod', site: { dc: 'ams', rack: 4 } },
  web2: { roles: ['web'], tier: 'staging', site: { dc: 'fra', rack: 12 } },
  db1: { roles: ['db'], tier: 'prod', site: { dc: 'fra', rack: 7 } },
};

/** Declares a test for every recorded case of one mode. */
export function replayRecordedCases(mode: 'local' | 'fleet') {
  for (const name of readdirSync(CASES).filter((file) => file.endsWith('.json'))) {
    const text = readFileSync(join(CASES, name), 'utf8');
    const suite: { mode: string; cases: Case[]; master?: object; pillar?: Entries } = JSON.parse(text);
    if (suite.mode !== mode) continue;
    const exact = parseJson(text);
    describe(name, () => {
      let shared: Stage | undefined;
      let umask = 0;
      beforeAll(async () => {
        umask = process.umask(0o022);
        if (mode === 'fleet') shared = await fleetStage(suite.master, suite.pillar);
      });
      afterAll(async () => {
        process.umask(umask);
        await shared?.fleet.close();
      });
      for (const [at, recorded] of suite.cases.entries()) {
        test(recorded.name, () =>
          (shared ?? localStage(traverse(exact, `cases:${at}:config`))).play(
            recorded,
            (step) => traverse(exact, `cases:${at}:steps:${step}:expect`) ?? null,
          ),
        );
      }
    });
  }
}

/** The config stays a Value until it is written, as JavaScript would turn `1.0` into `1`. */
function localStage(config: Value | undefined) {
  const fleet = Fleet.forTest();
  const node = fleet.masterless('web1', { grains: GRAINS.web1 });
  const whole = toDict(node.config).update((config as Dict | undefined) ?? []);
  writeTree(node.configDir, {
    minion: dumpJson(whole, { indent: 1, ensureAscii: false }).replaceAll('@ROOT@', fleet.dir),
  });
  return new Stage(fleet, node);
}

async function fleetStage(config = {}, pillar = {}) {
  const fleet = new Fleet();
  const master = await fleet.master({ id: 'hub', ...config });
  const stage = new Stage(fleet, master);
  stage.write(fleet.pillar, pillar);
  await master.start();
  for (const [id, grains] of Object.entries(GRAINS)) await fleet.minion(master, id, { grains }).start();
  await master.untilAnswering(...Object.keys(GRAINS));
  return stage;
}

class Stage {
  readonly work: string;
  #jid = '@JID@';

  constructor(
    readonly fleet: Fleet,
    readonly node: Node,
  ) {
    this.work = join(fleet.dir, 'work');
  }

  async play(recorded: Case, expected: (step: number) => Value) {
    const { fleet, work } = this;
    for (const folder of [work, fleet.states, ...Object.keys(GRAINS).map((id) => this.#pushFolder(id))])
      removeFolder(folder);
    this.write(fleet.states, recorded.states);
    this.write(fleet.pillar, recorded.pillar);
    this.write(work, recorded.files);
    for (const [at, step] of recorded.steps.entries()) {
      this.write(work, step.files);
      const [tool, ...args] = step.run.map((word) => this.#fill(word));
      const { status, stdout, stderr } = await this.#run(
        tool,
        step.out === 'json' ? ['--out=json', ...args] : args,
        step.on,
      );
      this.#jid = stdout.match(JID)?.at(-1) ?? this.#jid;
      const seen = comparable(step, status, this.#blank(stdout), this.#blank(stderr));
      expect(dumpJson(seen, { indent: 1 }), `${step.run.join(' ')}\n${stderr}`).toBe(
        dumpJson(expected(at), { indent: 1 }),
      );
    }
    expect(this.#read(work)).toEqual(recorded.tree);
    const pushed = Object.keys(GRAINS).flatMap((id) => Object.entries(this.#read(this.#pushFolder(id), `${id}:/`)));
    expect(Object.fromEntries(pushed.filter(([, entry]) => !entry.dir))).toEqual(recorded.pushed ?? {});
  }

  write(root: string, entries: Entries = {}) {
    mkdirSync(root, { recursive: true });
    for (const [name, given] of Object.entries(entries)) {
      const { text, base64 = '', link, dir, mode }: Entry = typeof given === 'string' ? { text: given } : given;
      const path = join(root, this.#fill(name));
      mkdirSync(dir ? path : dirname(path), { recursive: true });
      if (link !== undefined) symlinkSync(this.#fill(link), path);
      else if (!dir) writeFileSync(path, text === undefined ? Buffer.from(base64, 'base64') : this.#fill(text));
      if (mode) chmodSync(path, Number.parseInt(mode, 8));
    }
  }

  #read(root: string, prefix = ''): Record<string, Entry> {
    const entries: Record<string, Entry> = {};
    for (const name of existsSync(root) ? readdirSync(root) : []) {
      const [path, key] = [join(root, name), this.#blank(prefix + name)];
      const stats = lstatSync(path);
      const mode = (stats.mode & 0o7777).toString(8).padStart(4, '0');
      if (stats.isSymbolicLink()) entries[key] = { link: this.#blank(readlinkSync(path)) };
      else if (stats.isDirectory())
        Object.assign(entries, { [key]: { dir: true, mode } }, this.#read(path, `${prefix}${name}/`));
      else {
        const bytes = readFileSync(path);
        entries[key] = isUtf8(bytes)
          ? { text: this.#blank(bytes.toString()), mode }
          : { base64: bytes.toString('base64'), mode };
      }
    }
    return entries;
  }

  #run(tool: string, args: string[], on: string | undefined) {
    const node = this.fleet.nodes.find(({ config }) => on !== undefined && config.id === on) ?? this.node;
    if (node.config.file_client === 'local' && tool === 'salt-call')
      return saltCallHere(['-c', node.configDir, ...args], this.work);
    return node.launch(tool, args, { cwd: this.work }).done;
  }

  #pushFolder(id: string) {
    return join(this.node.root, 'cache/minions', id, 'files');
  }

  #fill(text: string) {
    return text.replaceAll('@WORK@', this.work).replaceAll('@ROOT@', this.fleet.dir).replaceAll('@JID@', this.#jid);
  }

  #blank(text: string) {
    return withStandIns(text.replaceAll(this.work, '@WORK@').replaceAll(this.fleet.dir, '@ROOT@'));
  }
}
