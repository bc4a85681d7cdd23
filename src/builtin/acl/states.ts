import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { explained, perform } from '../../plugin/perform.js';
import {
  defineState,
  impossible,
  type Plan,
  pending,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { safe } from '../../system/command/tool.js';
import { isDirectory, statOf } from '../../system/files/inspect.js';
import { groupName, userName } from '../../system/files/permissions.js';
import { repr } from '../../value/repr.js';
import { type Dict, dict } from '../../value/value.js';
import { type AclEntry, aclParams, type FileAcl, octalOf, parseType, readAcls } from './entries.js';

const { acl_type, acl_name, perms } = aclParams;
const name = p.str('The file or folder');
const acl_names = safe.list(acl_name).default(null);
const recurse = p.bool('Include all that is below a folder').default(false);
const force = p.bool('Remove all other entries when a change is made').default(false);
const IN_STATE = 'Permissions are in the desired state';

interface Subject {
  readonly name: string;
  readonly acl_type: string;
  readonly recurse: boolean;
}

/** One user's or group's entry in one file's list, if it has one. */
interface Finding {
  readonly acl: FileAcl;
  readonly who: string;
  readonly entry: AclEntry | undefined;
}

async function inspect(ctx: Context, a: Subject, names: readonly string[]): Promise<Finding[]> {
  const { isDefault, kind } = parseType(a.acl_type);
  const acls = await readAcls(ctx, [a.name], a.recurse);
  // Only folders have default entries. The file itself stays, so that `setfacl` can say that of it.
  const concerned = acls.filter(({ header }, at) => at === 0 || !isDefault || isDirectory(header.file ?? ''));
  const findings: Finding[][] = [];
  for (const who of names) {
    // `getfacl` names an account that was given by its number.
    const listed = /^\d+$/.test(who) ? String(await (kind === 'user' ? userName : groupName)(Number(who))) : who;
    const isWanted = (entry: AclEntry): boolean =>
      entry.isDefault === isDefault && entry.kind === kind && entry.name === listed;
    findings.push(concerned.map((acl) => ({ acl, who, entry: acl.entries.find(isWanted) })));
  }
  return findings.flat();
}

function grants({ acl, entry }: Finding, wanted: string): boolean {
  if (!entry) return false;
  // Whether `X` gives a plain file the right to run depends on its other entries, so either is right.
  const allowed = [octalOf(wanted), ...(isDirectory(acl.header.file ?? '') ? [] : [octalOf(wanted, false)])];
  return allowed.includes(octalOf(entry.perms));
}

/** `shown` is how a comment names the users or groups, which for a list is as Python prints one. */
async function planPresent(
  ctx: Context,
  a: Subject & { readonly perms: string; readonly force: boolean },
  names: readonly string[],
  shown: string,
): Promise<Plan> {
  if (!statOf(a.name)) return impossible(`${a.name} does not exist`);
  const findings = await inspect(ctx, a, names);
  const wrong = findings.find((finding) => !grants(finding, a.perms));
  if (!wrong) return settled(IN_STATE);
  const old = findings.find(({ who }) => who === wrong.who)?.entry?.perms;
  const side = (rights: string): Dict => dict({ acl_name: names.join(', '), acl_type: a.acl_type, perms: rights });
  const changes = dict({ new: side(a.perms), old: old && side(old) });
  const [would, did] = old
    ? [`Updated permissions will be applied for ${shown}: ${old} -> ${a.perms}`, `Updated permissions for ${shown}`]
    : [`New permissions will be applied for ${shown}: ${a.perms}`, `Applied new permissions for ${names.join(', ')}`];
  const apply = async (): Promise<void> => {
    const kwargs = dict({ recursive: a.recurse, raise_err: true });
    if (a.force) await perform(ctx, 'acl.wipefacls', [a.name], kwargs);
    for (const who of names) await perform(ctx, 'acl.modfacl', [a.acl_type, who, a.perms, a.name], kwargs);
  };
  return pending(would, changes, async () => {
    await explained(`Error updating permissions for ${shown}: `, apply());
    return succeeded(did, changes);
  });
}

async function planAbsent(ctx: Context, a: Subject, names: readonly string[]): Promise<Plan> {
  if (!statOf(a.name)) return impossible(`${a.name} does not exist`);
  const found = [...new Set((await inspect(ctx, a, names)).filter(({ entry }) => entry).map(({ who }) => who))];
  if (found.length === 0) return settled(IN_STATE);
  const changes = dict({ old: dict({ acl_name: found.join(', '), acl_type: a.acl_type }) });
  return pending('Removing permissions', changes, async () => {
    for (const who of found)
      await perform(ctx, 'acl.delfacl', [a.acl_type, who, a.name], dict({ recursive: a.recurse }));
    return succeeded('Removing permissions', changes);
  });
}

export const states: StateTable = {
  present: defineState({
    summary: "Make sure that a file's access control list gives a user or group these permissions.",
    params: { name, acl_type, acl_name, perms, recurse, force },
    plan: (a, ctx) => planPresent(ctx, a, [a.acl_name], a.acl_name),
  }),
  list_present: defineState({
    summary: "Make sure that a file's access control list gives several users or groups these permissions.",
    params: { name, acl_type, acl_names, perms, recurse, force },
    plan: (a, ctx) => planPresent(ctx, a, a.acl_names, repr(a.acl_names)),
  }),
  absent: defineState({
    summary: "Make sure that a file's access control list has no entry for a user or group.",
    params: { name, acl_type, acl_name, perms: p.any('Plays no part: the whole entry goes').default(''), recurse },
    plan: (a, ctx) => planAbsent(ctx, a, [a.acl_name]),
  }),
  list_absent: defineState({
    summary: "Make sure that a file's access control list has no entry for any of several users or groups.",
    params: { name, acl_type, acl_names, recurse },
    plan: (a, ctx) => planAbsent(ctx, a, a.acl_names),
  }),
};
