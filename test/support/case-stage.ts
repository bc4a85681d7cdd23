import { isUtf8 } from 'node:buffer';
import { spawnSync } from 'node:child_process';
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
import { dumpJson } from '../../src/value/json.js';
import { traverse } from '../../src/value/lookup.js';
import type { Dict } from '../../src/value/value.js';
import type { Case, CaseFile, Entries, Entry, Step } from './case-files.js';
import { Fleet, type Node, OUR_TOOLS } from './fleet.js';
import { removeFolder, writeTree } from './folders.js';
import { comparable, JID, withStandIns } from './recorded-output.js';
import { saltCallHere } from './salt-call-here.js';
import { toDict } from './values.js';

interface Outcome {
  seen: Dict;
  stderr: string;
}

const GRAINS = {
  web1: { roles: ['web', 'cache'], tier: 'prod', site: { dc: 'ams', rack: 4 } },
  web2: { roles: ['web'], tier: 'staging', site: { dc: 'fra', rack: 12 } },
  db1: { roles: ['db'], tier: 'prod', site: { dc: 'fra', rack: 7 } },
};

/** A masterless minion for one case of the file, which lasts for the current test. */
export function localStage(file: CaseFile, at: number, tools: string) {
  const fleet = Fleet.forTest();
  const node = fleet.masterless('web1', { grains: GRAINS.web1 }, { tools });
  const whole = toDict(node.config).update((traverse(file.exact, `cases:${at}:config`) as Dict | undefined) ?? []);
  writeTree(node.configDir, {
    minion: dumpJson(whole, { indent: 1, ensureAscii: false }).replaceAll('@ROOT@', fleet.dir),
  });
  return new Stage(fleet, node);
}

/** A running master and its minions, for all the cases of the file. The caller closes its fleet. */
export async function fleetStage(file: CaseFile, tools: string) {
  const fleet = new Fleet();
  const placed = (config = {}) => JSON.parse(JSON.stringify(config).replaceAll('@ROOT@', fleet.dir));
  // Salt's master would go on listing the files of the case before.
  const uncached = tools === OUR_TOOLS ? {} : { fileserver_list_cache_time: 0 };
  const master = await fleet.master({ id: 'hub', ...uncached, ...placed(file.master) }, { tools });
  const stage = new Stage(fleet, master);
  stage.write(fleet.pillar, file.pillar);
  await master.start();
  for (const [id, grains] of Object.entries(GRAINS))
    await fleet.minion(master, id, { grains, ...placed(file.minion) }, { tools }).start();
  await master.untilAnswering(...Object.keys(GRAINS));
  return stage;
}

/** The nodes that a case runs on, and its work folder. */
export class Stage {
  readonly work: string;
  /** The words of a command that starts each step, such as `nsenter`. */
  under: string[] = [];
  #jid = '@JID@';

  constructor(
    readonly fleet: Fleet,
    readonly node: Node,
  ) {
    this.work = join(fleet.dir, 'work');
  }

  /** Runs a case's steps, handing each outcome to `judge`, and gives the files that they leave. */
  async play(played: Case, judge: (outcome: Outcome, at: number) => void | Promise<void>) {
    const { fleet, work } = this;
    for (const folder of [work, fleet.states, ...Object.keys(GRAINS).map((id) => this.#pushFolder(id))])
      removeFolder(folder);
    this.write(fleet.states, played.states);
    this.write(fleet.pillar, played.pillar);
    this.write(work, played.files);
    for (const [at, step] of played.steps.entries()) {
      this.write(work, step.files);
      await judge(await this.run(step), at);
    }
    const pushed = Object.keys(GRAINS).flatMap((id) => Object.entries(this.#read(this.#pushFolder(id), `${id}:/`)));
    return { tree: this.#read(work), pushed: Object.fromEntries(pushed.filter(([, entry]) => !entry.dir)) };
  }

  /** `tools` names other commands than the stage's own, for a masterless minion. */
  async run(step: Step, tools = this.node.tools): Promise<Outcome> {
    const [tool, ...words] = step.run.map((word) => this.#fill(word));
    const args = step.out === 'json' && tool !== 'sh' ? ['--out=json', ...words] : words;
    const { status, stdout, stderr } = await this.#launch(tools, tool, args, step.on);
    this.#jid = stdout.match(JID)?.at(-1) ?? this.#jid;
    return { seen: comparable(step, status, this.#blank(stdout), this.#blank(stderr)), stderr };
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

  #launch(tools: string, tool: string, args: string[], on: string | undefined) {
    if (tool === 'sh' || this.under.length > 0) {
      const env = { ...process.env, TZ: 'UTC', LC_ALL: 'C.UTF-8' };
      const command = tool === 'sh' ? ['bash', '-ec'] : [join(tools, tool), '-c', this.node.configDir];
      const [program, ...words] = [...this.under, ...command, ...args];
      return spawnSync(program, words, { cwd: this.work, env, encoding: 'utf8' });
    }
    const node = this.fleet.nodes.find(({ config }) => on !== undefined && config.id === on) ?? this.node;
    if (tools === OUR_TOOLS && node.config.file_client === 'local' && tool === 'salt-call')
      return saltCallHere(['-c', node.configDir, ...args], this.work);
    return node.launch(tool, args, { cwd: this.work }, tools).done;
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
