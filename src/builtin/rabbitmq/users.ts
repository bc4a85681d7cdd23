import { randomUUID } from 'node:crypto';
import { ArgumentError, CommandError } from '../../core/errors.js';
import type { FunctionTable } from '../../plugin/function.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { whyFailed } from '../../plugin/perform.js';
import { defineState, failed, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { textWithout } from '../../system/command/tool.js';
import { existence, planChange, planObject } from '../../system/databases/objects.js';
import { equal } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { Dict, dict } from '../../value/value.js';
import { Rabbit, rabbitFunction, runas, said } from './client.js';

const name = p.str('The user');
const vhost = p.str('The virtual host');
/** `rabbitmqctl` reads one line from its standard input, and trims it. */
const password = textWithout(
  'The password',
  /^\s|\s$|[\n\r\0]/,
  'be one line that neither starts nor ends with a space',
);
const tags = new Param('Tags, as a list or with spaces', 'list', (value) =>
  typeof value === 'string' ? value.split(/\s+/).filter(Boolean) : p.strings('').coerce(value),
);
const perms = new Param(
  'A list of mappings, of a virtual host to its patterns for configure, write and read',
  'list',
  (value) => {
    const entries = p
      .list('')
      .coerce(value)
      .flatMap((item) => [...p.dict('').coerce(item)]);
    return entries.map(([host, given]) => {
      const patterns = p.strings('').coerce(given);
      if (patterns.length !== 3) throw new ArgumentError(`must give three patterns for ${str(host)}`);
      return { vhost: str(host), patterns };
    });
  },
);

async function tagsByUser(rabbit: Rabbit): Promise<Map<string, string[]>> {
  const users = await rabbit.list('user', 'list_users');
  return new Map(Array.from(users, ([user, row]) => [str(user), p.strings('').coerce(row.get('tags') ?? null)]));
}

async function findTags(rabbit: Rabbit, user: string): Promise<string[] | undefined> {
  return (await tagsByUser(rabbit)).get(user);
}

function permissionsOf(rabbit: Rabbit, user: string): ReturnType<Rabbit['list']> {
  return rabbit.list('vhost', 'list_user_permissions', [user]);
}

/** RabbitMQ adds no user without a password, so such a user starts with one that nobody knows. */
async function addUser(rabbit: Rabbit, user: string, secret: string | null): Promise<string> {
  const output = await rabbit.ctl('add_user', [user], { stdin: `${secret || randomUUID()}\n` });
  if (!secret) await setPassword(rabbit, user, null);
  return output;
}

function setPassword(rabbit: Rabbit, user: string, secret: string | null): Promise<string> {
  return secret
    ? rabbit.ctl('change_password', [user], { stdin: `${secret}\n` })
    : rabbit.ctl('clear_password', [user]);
}

async function hasPassword(rabbit: Rabbit, user: string, secret: string): Promise<boolean> {
  try {
    await rabbit.ctl('authenticate_user', [user], { stdin: `${secret}\n` });
    return true;
  } catch (error) {
    if (error instanceof CommandError && error.message.includes('failed to authenticate user')) return false;
    throw error;
  }
}

function setPermissions(rabbit: Rabbit, host: string, user: string, patterns: readonly string[]): Promise<string> {
  return rabbit.ctl('set_permissions', [user, ...patterns], { options: [`--vhost=${host}`] });
}

const pattern = (verb: string): Param<string> => p.str(`The pattern of what the user may ${verb}`).default('.*');

export const userFunctions: FunctionTable = {
  list_users: rabbitFunction(
    'List the users, with their tags.',
    {},
    async (rabbit) => new Dict(await tagsByUser(rabbit)),
  ),
  user_exists: rabbitFunction('Say whether a user exists.', { name }, (rabbit, a, ctx) =>
    existence(ctx, findTags(rabbit, a.name)),
  ),
  add_user: rabbitFunction('Add a user.', { name, password: password.optional() }, (rabbit, a) =>
    said('Added', addUser(rabbit, a.name, a.password)),
  ),
  delete_user: rabbitFunction('Remove a user.', { name }, (rabbit, a) =>
    said('Deleted', rabbit.ctl('delete_user', [a.name])),
  ),
  change_password: rabbitFunction("Change a user's password.", { name, password }, (rabbit, a) =>
    said('Password Changed', setPassword(rabbit, a.name, a.password)),
  ),
  clear_password: rabbitFunction("Remove a user's password.", { name }, (rabbit, a) =>
    said('Password Cleared', setPassword(rabbit, a.name, null)),
  ),
  check_password: rabbitFunction(
    'Say whether a user has this password.',
    { name, password },
    async (rabbit, a) => a.password !== '' && hasPassword(rabbit, a.name, a.password),
  ),
  set_user_tags: rabbitFunction("Replace a user's tags.", { name, tags }, (rabbit, a) =>
    said('Tag(s) set', rabbit.ctl('set_user_tags', [a.name, ...a.tags])),
  ),
  set_permissions: rabbitFunction(
    "Set a user's permissions in a virtual host.",
    { vhost, user: name, conf: pattern('configure'), write: pattern('write'), read: pattern('read') },
    (rabbit, a) => said('Permissions Set', setPermissions(rabbit, a.vhost, a.user, [a.conf, a.write, a.read])),
  ),
  list_permissions: rabbitFunction(
    "List each user's permissions in a virtual host.",
    { vhost },
    async (rabbit, a) => new Dict(await rabbit.list('user', 'list_permissions', [], [`--vhost=${a.vhost}`])),
  ),
  list_user_permissions: rabbitFunction(
    "List a user's permissions in each virtual host.",
    { name },
    async (rabbit, a) => new Dict(await permissionsOf(rabbit, a.name)),
  ),
};

const presentParams = {
  name,
  password: password.optional(),
  force: p.bool('Set the password on every run, or remove it if none is given').default(false),
  tags: tags.optional(),
  perms: perms.default([]),
  runas,
};
type Wanted = Args<typeof presentParams>;

interface User {
  readonly tags: readonly string[];
  readonly permissions: Awaited<ReturnType<typeof permissionsOf>>;
  readonly needsPassword: boolean;
}

/** One key of the state's changes, and the commands that make it true. */
interface Step {
  readonly key: string;
  readonly change: Dict;
  readonly make: () => Promise<unknown>;
}

async function inspect(rabbit: Rabbit, a: Wanted): Promise<User | undefined> {
  const found = await findTags(rabbit, a.name);
  if (!found) return undefined;
  const permissions = a.perms.length > 0 ? await permissionsOf(rabbit, a.name) : new Map();
  const needsPassword = a.force || (a.password ? !(await hasPassword(rabbit, a.name, a.password)) : false);
  return { tags: found, permissions, needsPassword };
}

function permissionStep(rabbit: Rabbit, a: Wanted, user: User | undefined): Step | undefined {
  const shown = ([configure, write, read]: readonly string[]): Dict => dict({ configure, write, read });
  const differing = a.perms.filter((each) => !equal(user?.permissions.get(each.vhost) ?? null, shown(each.patterns)));
  if (differing.length === 0) return undefined;
  // As in Salt, `old` is one host's patterns, without the name of the host.
  const old = differing.map((each) => user?.permissions.get(each.vhost)).findLast(Boolean);
  const change = dict({ old, new: new Dict(differing.map((each) => [each.vhost, shown(each.patterns)])) });
  const make = async (): Promise<void> => {
    for (const each of differing) await setPermissions(rabbit, each.vhost, a.name, each.patterns);
  };
  return { key: 'perms', change, make };
}

function stepsFor(rabbit: Rabbit, a: Wanted, user: User | undefined): Step[] {
  const steps: Step[] = [];
  if (!user) {
    steps.push({
      key: 'user',
      change: dict({ old: '', new: a.name }),
      make: () => addUser(rabbit, a.name, a.password),
    });
  } else if (user.needsPassword) {
    const change = dict(a.password ? { old: '', new: 'Set password.' } : { old: 'Removed password.', new: '' });
    steps.push({ key: 'password', change, make: () => setPassword(rabbit, a.name, a.password) });
  }
  const [old, wanted] = [[...(user?.tags ?? [])], a.tags];
  if (wanted && !equal([...new Set(wanted)].sort(), old.toSorted())) {
    steps.push({
      key: 'tags',
      change: dict({ old, new: wanted }),
      make: () => rabbit.ctl('set_user_tags', [a.name, ...wanted]),
    });
  }
  return steps.concat(permissionStep(rabbit, a, user) ?? []);
}

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a user exists, with this password, tags and permissions.',
    params: presentParams,
    plan: (a, ctx, site) => {
      const rabbit = new Rabbit(ctx, a.runas);
      return planObject(site, inspect(rabbit, a), (user) => {
        const steps = stepsFor(rabbit, a, user);
        if (steps.length === 0) {
          return settled(
            a.perms.length > 0 || a.tags?.length
              ? `'${a.name}' is already in the desired state.`
              : `User '${a.name}' is already present.`,
          );
        }
        const changesOf = (some: Step[]): Dict => new Dict(some.map(({ key, change }) => [key, change]));
        const would = user ? `Configuration for '${a.name}' will change.` : `User '${a.name}' is set to be created.`;
        return pending(would, changesOf(user ? steps : steps.slice(0, 1)), async () => {
          for (const [at, { make }] of steps.entries()) {
            const reason = await whyFailed(make);
            if (reason !== undefined) return failed(`Error: ${reason}`, changesOf(steps.slice(0, at)));
          }
          return succeeded(`'${a.name}' was configured.`, changesOf(steps));
        });
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a user does not exist.',
    params: { name, runas },
    plan: (a, ctx, site) => {
      const rabbit = new Rabbit(ctx, a.runas);
      return planObject(site, findTags(rabbit, a.name), (found) => {
        if (!found) return settled(`The user '${a.name}' is not present.`);
        return planChange({
          would: `The user '${a.name}' will be removed.`,
          did: `The user '${a.name}' was removed.`,
          failure: `Failed to remove user '${a.name}'`,
          changes: dict({ name: dict({ old: a.name, new: '' }) }),
          predictsChanges: true,
          make: () => rabbit.ctl('delete_user', [a.name]),
        });
      });
    },
  }),
};
