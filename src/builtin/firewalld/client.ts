import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { flag } from '../../system/command/tool.js';
import { Unreachable } from '../../system/databases/objects.js';
import { tryFirewall } from '../../system/network/firewalls.js';
import { type Dict, dict } from '../../value/value.js';

/** The exit statuses of `firewall-cmd` when there is no D-Bus, and when firewalld is not running. */
const NO_DAEMON = [36, 252];

export async function firewallCmd(ctx: Context, ...words: string[]): Promise<string> {
  const { retcode, stdout, stderr } = await tryFirewall(ctx, ['firewall-cmd', ...words]);
  if (retcode === 0) return stdout;
  const message = `firewall-cmd failed: ${stderr || stdout}`;
  throw NO_DAEMON.includes(retcode) ? new Unreachable(message) : new CommandError(message);
}

/** What a zone or a service holds a list of, as `firewall-cmd` names it. */
export type Item =
  'service' | 'port' | 'protocol' | 'forward-port' | 'icmp-block' | 'interface' | 'source' | 'rich-rule';

/** A zone, a service or the whole firewall, in the saved config or in the running one. */
export class Scope {
  readonly #words: string[];

  constructor(
    private readonly ctx: Context,
    private readonly at: { readonly zone?: string | null; readonly service?: string; readonly permanent: boolean },
  ) {
    const { zone, service, permanent } = at;
    this.#words = [
      ...flag('--permanent', permanent),
      ...flag(`--zone=${zone}`, zone),
      ...flag(`--service=${service}`, service),
    ];
  }

  run(...words: string[]): Promise<string> {
    return firewallCmd(this.ctx, ...this.#words, ...words);
  }

  async names(kind: 'zones' | 'services' | 'icmptypes'): Promise<string[]> {
    return (await this.run(`--get-${kind}`)).match(/\S+/g) ?? [];
  }

  async list(item: Item): Promise<string[]> {
    const output = await this.run(`--${this.at.service ? 'get' : 'list'}-${item}s`);
    return output.match(item === 'rich-rule' ? /.+/g : /\S+/g) ?? [];
  }

  /** Given several values, `firewall-cmd` exits 0 if it accepts any of them, so each has a command of its own. */
  change(verb: 'add' | 'remove', item: Item, value: string): Promise<string> {
    return this.run(`--${verb}-${item}=${value}`);
  }

  async masquerades(): Promise<boolean> {
    return /^\s*masquerade: yes$/m.test(await this.run('--list-all'));
  }
}

export function forwardText(port: string, toPort: string, protocol: string, address: string): string {
  return `port=${port}:proto=${protocol}:toport=${toPort}:toaddr=${address}`;
}

export function describeForward(text: string): Dict {
  const [, port, protocol, toPort, address] = /^port=(.*?):proto=(.*?):toport=(.*?):toaddr=(.*)/.exec(text) ?? [];
  return dict({ 'Source port': port, Protocol: protocol, 'Destination port': toPort, 'Destination address': address });
}
