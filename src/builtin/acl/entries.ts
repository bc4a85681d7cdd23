import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { Param, p } from '../../plugin/params.js';
import { flag, runTool, textWithout } from '../../system/command/tool.js';

const KINDS = ['user', 'group', 'mask', 'other'] as const;

/** What an entry is about. A folder's default entries are those that its new files get. */
export interface AclType {
  readonly isDefault: boolean;
  readonly kind: string;
}

export interface AclEntry extends AclType {
  /** This is empty for the file's own user and group, for the mask and for others. */
  readonly name: string;
  readonly perms: string;
}

export interface FileAcl {
  /** The `file`, `owner` and `group`, and perhaps the `flags`. */
  readonly header: Readonly<Record<string, string>>;
  readonly entries: readonly AclEntry[];
}

export function parseType(text: string): AclType {
  const [, prefix, word] = /^(d:|default:)?(.*)$/s.exec(text) ?? [];
  const kind = KINDS.find((each) => each === word || each[0] === word);
  if (kind === undefined) throw new ArgumentError("must be user, group, mask or other, perhaps after 'default:'");
  return { isDefault: prefix !== undefined, kind };
}

export const aclParams = {
  acl_type: new Param('`user`, `group`, `mask` or `other`, perhaps after `default:`', 'text', (value) => {
    const text = p.str('').coerce(value);
    parseType(text);
    return text;
  }),
  acl_name: textWithout(
    "The user or group; by default the file's own",
    /[:,\n\0]/,
    "have no ':', ',' or line break",
  ).default(''),
  perms: textWithout(
    'The permissions, such as `rw` or `r-X`',
    /^(?![rwxX-]*$|[0-7]$)/,
    "be of r, w, x, X and '-'",
  ).default(''),
};

/** The permissions as a digit of a mode. `X` counts only where the file is a folder or can already be run. */
export function octalOf(perms: string, isRunnable = true): number {
  if (/\d/.test(perms)) return Number(perms);
  const runs = perms.includes('x') || (isRunnable && perms.includes('X'));
  return (perms.includes('r') ? 4 : 0) + (perms.includes('w') ? 2 : 0) + (runs ? 1 : 0);
}

/** `getfacl` writes a backslash, and in names white space too, as an escape. */
function unescaped(text: string): string {
  return text.replace(/\\(\\|[0-7]{3})/g, (_, code: string) =>
    code === '\\' ? code : String.fromCharCode(Number(`0o${code}`)),
  );
}

export async function readAcls(ctx: Context, paths: readonly string[], recursive: boolean): Promise<FileAcl[]> {
  const text = await runTool(ctx, [
    'getfacl',
    '--absolute-names',
    '--no-effective',
    ...flag('--recursive', recursive),
    '--',
    ...paths,
  ]);
  return text.split('\n\n').map((block) => ({
    header: Object.fromEntries(
      Array.from(block.matchAll(/^# (\w+): (.*)$/gm), ([, key, value = '']) => [key, unescaped(value)]),
    ),
    entries: Array.from(
      block.matchAll(/^(default:)?(\w+):(.*):([rwx-]{3})$/gm),
      ([, prefix, kind = '', name = '', perms = '']) => ({
        isDefault: prefix !== undefined,
        kind,
        name: unescaped(name),
        perms,
      }),
    ),
  }));
}
