import type { Host } from '../../runtime/local.js';
import type { PluginHost } from '../../tree/extensions/supervised/supervisor.js';
import type { Channel } from '../link/channel.js';
import { type JobData, JobDataWriter, type PackedJobData } from './job-data.js';

export interface PluginNews extends Pick<Channel, 'master' | 'grant'> {
  readonly shared: PackedJobData;
}

/** A minion's plugins follow its grains, and the pillar and address of the master that it served last. */
export function minionPluginHost({ opts, log }: Host, now: () => JobData & { readonly channel: Channel }): PluginHost {
  const writer = new JobDataWriter();
  const newsFor = (process: object): PluginNews => {
    const { channel, ...data } = now();
    return { master: channel.master, grant: channel.grant, shared: writer.write(process, channel.master.name, data) };
  };
  return { opts, log, newsFor };
}
