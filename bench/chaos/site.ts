import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Fleet as Operator } from '../../src/plugin/fleet.js';
import { startMasters } from '../../test/cluster/masters.js';
import { postgresServer } from '../../test/cluster/postgres.js';
import { Fleet, type Node } from '../../test/support/fleet.js';
import { Cable } from '../lab/cable.js';
import { operatorOf } from '../lab/operator.js';
import { Disk } from './disk.js';

export interface Form {
  readonly transport: string;
  /** More than one share PostgreSQL. */
  readonly masters: number;
  readonly minions: number;
}

export interface Master {
  readonly node: Node;
  readonly disk: Disk;
  readonly operator: Operator;
}

export interface Minion {
  readonly id: string;
  readonly node: Node;
  readonly disk: Disk;
  readonly cable: Cable;
}

/** The real daemons of one chaos run, each on a disk of its own, with a cable between each minion and the masters. */
export class Site {
  readonly fleet = new Fleet();
  /** All masters log here. It is on no disk that gets filled, since the audit reads it. */
  readonly mastersLog = join(this.fleet.dir, 'masters.log');
  readonly masters: Master[] = [];
  readonly minions: Minion[] = [];
  readonly postgres: ReturnType<typeof postgresServer> | undefined;
  readonly #disks: Disk[] = [];

  constructor(private readonly form: Form) {
    this.postgres = form.masters > 1 ? postgresServer() : undefined;
  }

  async start(): Promise<void> {
    writeFileSync(this.mastersLog, '');
    await this.#startMasters();
    for (let n = 0; n < this.form.minions; n++) await this.#startMinion(n);
    await this.untilAnswering();
  }

  untilAnswering(): Promise<void> {
    return this.masters[0].node.untilAnswering(...this.minions.map(({ id }) => id));
  }

  async close(): Promise<void> {
    for (const { cable } of this.minions) cable.close();
    await Promise.all(this.fleet.nodes.map((node) => node.kill()));
    for (const disk of this.#disks) disk.unmount();
    await this.fleet.close();
    await this.postgres?.remove();
  }

  async #startMasters(): Promise<void> {
    const { transport, masters } = this.form;
    await this.postgres?.create();
    const disks = Array.from({ length: masters }, (_, at) => this.#mount(`master${at + 1}`));
    const store_url = await this.postgres?.database();
    // A path outside root_dir would be moved into it.
    const log = { root_dir: this.fleet.dir, log_file: this.mastersLog };
    // The audit needs every result, so the store may drop none.
    const config = { transport, store_url, heartbeat_interval: 1, job_cache_max_size: 0, ...log };
    for (const [at, node] of (await startMasters(this.fleet, masters, config)).entries()) {
      this.masters.push({ node, disk: disks[at], operator: await operatorOf(node) });
    }
  }

  async #startMinion(number: number): Promise<void> {
    const [id, cable, first] = [`m${number}`, new Cable(), this.masters[0].node];
    const hosts = this.masters.map(({ node }) => String(node.config.interface));
    const turn = number % hosts.length;
    const disk = this.#mount(id);
    const node = this.fleet.minion(first, id, {
      ...(hosts.length > 1 && { master: [...hosts.slice(turn), ...hosts.slice(0, turn)], master_type: 'failover' }),
      master_port: await cable.forward(Number(first.config.ret_port), hosts),
      publish_port: await cable.forward(Number(first.config.publish_port), hosts),
      heartbeat_interval: 1,
      // A large result outlasts many timeouts, and a job still waits the default 180 s for a master that is away.
      request_channel_timeout: 3,
      request_channel_tries: 60,
    });
    this.minions.push({ id, node, disk, cable });
    await node.start({ MINION: id });
  }

  #mount(name: string): Disk {
    const disk = new Disk(join(this.fleet.dir, name));
    this.#disks.push(disk);
    return disk;
  }
}
