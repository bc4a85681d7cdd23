import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, type Param, p } from '../../plugin/params.js';
import { whyFailed } from '../../plugin/perform.js';
import { defineState, failed, type Plan, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { safe } from '../../system/command/tool.js';
import { planObject } from '../../system/databases/objects.js';
import { Unapplied } from '../../system/network/unapplied.js';
import { repr } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { describeForward, firewallCmd, forwardText, type Item, Scope } from './client.js';

type Command = () => Promise<unknown>;

/** One key of the state's changes, and the commands that make it true. */
interface Step {
  readonly key: string;
  readonly old: Value;
  readonly new: Value;
  readonly adding: readonly Command[];
  readonly afterwards: readonly Command[];
  /** Reads what there is after only some of the commands. */
  readonly read?: () => Promise<Value>;
}

interface Wanted {
  readonly key: string;
  readonly item: Item;
  readonly values: readonly string[];
  readonly prunes: boolean;
}

async function listSteps(scope: Scope, exists: boolean, lists: readonly Wanted[]): Promise<Step[]> {
  const steps: Step[] = [];
  for (const { key, item, values, prunes } of lists.filter((list) => list.prunes || list.values.length > 0)) {
    const old = exists ? await scope.list(item) : [];
    const added = [...new Set(values)].filter((value) => !old.includes(value));
    const removed = prunes ? old.filter((value) => !values.includes(value)) : [];
    const shown = (texts: readonly string[]): Value =>
      texts.map((text) => (item === 'forward-port' ? describeForward(text) : text));
    const adding = added.map((value) => () => scope.change('add', item, value));
    const removing = removed.map((value) => () => scope.change('remove', item, value));
    // Adding is repeated because a removal also takes an item that firewalld only spells differently, or a port
    // inside a range.
    const afterwards = removing.length > 0 ? [...removing, ...adding] : [];
    const read = (): Promise<Value> => scope.list(item).then(shown);
    if (adding.length + removing.length > 0)
      steps.push({ key, old: shown(old), new: shown(prunes ? values : [...old, ...added]), adding, afterwards, read });
  }
  return steps;
}

function changesOf(steps: readonly Step[]): Dict {
  return new Dict(steps.map((step) => [step.key, dict({ old: step.old, new: step.new })]));
}

/** All adding comes first, so that a mistyped item fails before anything is removed. */
async function runSteps(steps: readonly Step[]): Promise<{ done: Step[]; fault: string | undefined }> {
  const ran: Step[] = [];
  const fault = await whyFailed(async () => {
    for (const phase of ['adding', 'afterwards'] as const) {
      for (const step of steps) {
        for (const command of step[phase]) {
          await command();
          ran.push(step);
        }
      }
    }
  });
  const done: Step[] = [];
  for (const step of steps.filter((one) => ran.includes(one))) {
    const isWhole = ran.filter((one) => one === step).length === step.adding.length + step.afterwards.length;
    done.push(isWhole ? step : { ...step, new: (await step.read?.().catch(() => null)) ?? null });
  }
  return { done, fault };
}

/** The steps change the saved config, so the firewall is reloaded once any command has run, or if a reload has failed. */
function planSteps(ctx: Context, name: string, steps: readonly Step[], would: string, predicted: Dict): Plan {
  const unapplied = new Unapplied(ctx, 'firewalld');
  const isBehind = unapplied.isNoted;
  if (steps.length === 0 && !isBehind) return settled(`'${name}' is already in the desired state.`);
  return pending(
    steps.length > 0 ? would : 'firewalld will be reloaded, as that failed before.',
    predicted,
    async () => {
      const changes = dict();
      let fault: string | undefined;
      const applySteps = async (): Promise<void> => {
        const ran = await runSteps(steps);
        changes.update(changesOf(ran.done));
        fault = ran.fault;
        if (ran.done.length > 0 || isBehind) await firewallCmd(ctx, '--reload');
        if (isBehind) changes.set('reloaded', true);
      };
      const reloadFault = await whyFailed(() => unapplied.during(applySteps));
      const reason = fault ?? reloadFault;
      return reason === undefined
        ? succeeded(`'${name}' was configured.`, changes)
        : failed(`Error: ${reason}`, changes);
    },
  );
}

const items = (doc: string): Param<string[]> => safe.list(safe.line(doc)).default(null);
const prune = (key: string): Param<boolean> => p.bool(`Remove what \`${key}\` does not list`).default(false);

const zoneParams = {
  name: safe.word('The zone'),
  block_icmp: items('The types of ICMP to block'),
  prune_block_icmp: prune('block_icmp'),
  default: p.bool('Make it the default zone').optional(),
  masquerade: p.bool('Whether it masquerades').optional(),
  ports: items('The ports to allow, such as `80/tcp`'),
  prune_ports: prune('ports'),
  port_fwd: items('The ports to forward, each as `PORT:TO_PORT:PROTOCOL` and perhaps `:ADDRESS`'),
  prune_port_fwd: prune('port_fwd'),
  services: items('The services to allow'),
  prune_services: prune('services'),
  interfaces: items('Its interfaces'),
  prune_interfaces: prune('interfaces'),
  sources: items('Its source addresses'),
  prune_sources: prune('sources'),
  rich_rules: items('Its rich rules'),
  prune_rich_rules: prune('rich_rules'),
};
type Zone = Args<typeof zoneParams>;

function parseForward(text: string): string {
  const [port = '', toPort = '', protocol, ...address] = text.split(':');
  if (!protocol) throw new ArgumentError(`The argument 'port_fwd' must be PORT:TO_PORT:PROTOCOL, not ${text}.`);
  return forwardText(port, toPort, protocol, address.join(':'));
}

/** firewalld lists every value of a rich rule between double quotes. */
function requoted(rule: string): string {
  return rule
    .trim()
    .replace(/=(?:"([^"]*)"|'([^']*)'|(\S+))|\s+/g, (match, ...values: (string | undefined)[]) =>
      match.startsWith('=') ? `="${values[0] ?? values[1] ?? values[2]}"` : ' ',
    );
}

/** `zones` is undefined if firewalld cannot be asked. */
async function zoneSteps(ctx: Context, a: Zone, zones: string[] | undefined): Promise<Step[]> {
  const [scope, exists] = [new Scope(ctx, { zone: a.name, permanent: true }), zones?.includes(a.name) ?? false];
  const steps = await listSteps(scope, exists, [
    { key: 'icmp_types', item: 'icmp-block', values: a.block_icmp, prunes: a.prune_block_icmp },
    { key: 'ports', item: 'port', values: a.ports, prunes: a.prune_ports },
    { key: 'port_fwd', item: 'forward-port', values: a.port_fwd.map(parseForward), prunes: a.prune_port_fwd },
    { key: 'services', item: 'service', values: a.services, prunes: a.prune_services },
    { key: 'interfaces', item: 'interface', values: a.interfaces, prunes: a.prune_interfaces },
    { key: 'sources', item: 'source', values: a.sources, prunes: a.prune_sources },
    { key: 'rich_rules', item: 'rich-rule', values: a.rich_rules.map(requoted), prunes: a.prune_rich_rules },
  ]);
  if (!exists)
    steps.unshift({
      key: a.name,
      old: zones ?? [],
      new: a.name,
      afterwards: [],
      adding: [() => firewallCmd(ctx, '--permanent', `--new-zone=${a.name}`)],
    });
  if (a.masquerade !== null && a.masquerade !== (exists && (await scope.masquerades()))) {
    const [verb, done] = a.masquerade ? ['add', 'set'] : ['remove', 'disabled'];
    steps.push({
      key: 'masquerade',
      old: !a.masquerade,
      new: `Masquerading successfully ${done}.`,
      adding: [],
      afterwards: [() => scope.run(`--${verb}-masquerade`)],
    });
  }
  const usual = a.default && zones ? await firewallCmd(ctx, '--get-default-zone') : null;
  // The zone takes over the traffic only when all that it allows is in force.
  const makeDefault = (): Promise<string> =>
    firewallCmd(ctx, '--reload').then(() => firewallCmd(ctx, `--set-default-zone=${a.name}`));
  if (a.default && usual !== a.name)
    steps.push({ key: 'default', old: usual, new: a.name, adding: [], afterwards: [makeDefault] });
  return steps;
}

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a zone exists, with these settings.',
    params: zoneParams,
    plan: async (a, ctx, site) => {
      const whenUnreachable = await zoneSteps(ctx, a, undefined);
      const lookup = new Scope(ctx, { permanent: true }).names('zones').then((zones) => zoneSteps(ctx, a, zones));
      return planObject(site, lookup, (steps = whenUnreachable) => {
        const lines = steps.map((step) => `${step.key}: ${repr(step.new)}`);
        return planSteps(
          ctx,
          a.name,
          steps,
          [`Configuration for '${a.name}' will change:`, ...lines].join('\n'),
          dict(),
        );
      });
    },
  }),
  service: defineState({
    summary: 'Make sure that a service is defined, with only these ports and protocols.',
    params: {
      name: safe.word('The service'),
      ports: items('Its ports, such as `80/tcp`'),
      protocols: items('Its protocols'),
    },
    plan: async (a, ctx, site) => {
      const stepsFor = async (exists: boolean): Promise<Step[]> => {
        const steps = await listSteps(new Scope(ctx, { service: a.name, permanent: true }), exists, [
          { key: 'ports', item: 'port', values: a.ports, prunes: true },
          { key: 'protocols', item: 'protocol', values: a.protocols, prunes: true },
        ]);
        if (exists) return steps;
        // Salt reports a new service only by its ports and protocols.
        const [first = { key: a.name, old: null, new: a.name, adding: [], afterwards: [] }, ...rest] = steps;
        const create: Command = () => firewallCmd(ctx, '--permanent', `--new-service=${a.name}`);
        return [{ ...first, adding: [create, ...first.adding] }, ...rest];
      };
      const whenUnreachable = await stepsFor(false);
      const lookup = new Scope(ctx, { permanent: true })
        .names('services')
        .then((names) => stepsFor(names.includes(a.name)));
      return planObject(site, lookup, (steps = whenUnreachable) =>
        planSteps(ctx, a.name, steps, `Configuration for '${a.name}' will change.`, changesOf(steps)),
      );
    },
  }),
};
