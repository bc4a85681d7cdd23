import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { keywordsFor, mappingOf } from '../../plugin/perform.js';
import { defineState, type Plan, type StateTable, settled } from '../../plugin/state.js';
import { flag, option, runTool, safe, toolOutcome, tryTool } from '../../system/command/tool.js';
import { statOf } from '../../system/files/inspect.js';
import { Dict, dict } from '../../value/value.js';
import { planRuleChange, sel_type } from './rules.js';

const FILE_TYPES = {
  a: 'all files',
  f: 'regular file',
  d: 'directory',
  c: 'character device',
  b: 'block device',
  s: 'socket',
  l: 'symbolic link',
  p: 'named pipe',
} as const;

const filetype = p.oneOf(
  'The kind of file, as a letter; `a` is all',
  Object.keys(FILE_TYPES) as (keyof typeof FILE_TYPES)[],
);
const ruleParams = {
  name: safe.operand('A regular expression for the paths'),
  filetype: filetype.optional(),
  sel_type: sel_type.optional(),
  sel_user: safe.word('The SELinux user').optional(),
  sel_level: safe.line('The MLS range').optional(),
};
const labelParams = {
  name: safe.operand('The file or folder'),
  recursive: p.bool('Include all that is below it').default(false),
};

type Rule = Args<typeof ruleParams>;

function partsOf(context: string): Dict {
  const [sel_user, sel_role, sel_type, ...level] = context.split(':');
  return dict({ sel_user, sel_role, sel_type, sel_level: level.join(':') });
}

async function findRule(ctx: Context, a: Rule): Promise<Dict | undefined> {
  const rows = (await runTool(ctx, ['semanage', 'fcontext', '--list'])).matchAll(/^(\S+) +([a-z ]+?) +(\S+) *$/gm);
  const wanted = Object.entries({
    filetype: a.filetype && FILE_TYPES[a.filetype],
    sel_type: a.sel_type,
    sel_user: a.sel_user,
    sel_level: a.sel_level,
  });
  return Array.from(rows)
    .filter(([, filespec]) => filespec === a.name)
    .map(([, filespec, kind, context = '']) => dict({ filespec, filetype: kind }).update(partsOf(context)))
    .find((rule) => wanted.every(([key, value]) => value === null || rule.get(key) === value));
}

function changingRule(summary: string, adds: boolean): FunctionSpec {
  return defineFunction({
    summary,
    params: ruleParams,
    run: async (a, ctx) => {
      const any = { name: a.name, filetype: a.filetype ?? 'a', sel_type: null, sel_user: null, sel_level: null };
      const label = [
        ...option('--type', a.sel_type),
        ...option('--seuser', a.sel_user),
        ...option('--range', a.sel_level),
      ];
      const action = adds ? [(await findRule(ctx, any)) ? '--modify' : '--add', ...label] : ['--delete'];
      return toolOutcome(await tryTool(ctx, ['semanage', 'fcontext', ...action, '--ftype', any.filetype, a.name]));
    },
  });
}

function wrongLabels(ctx: Context, a: Args<typeof labelParams>): Promise<string> {
  return runTool(ctx, ['restorecon', '-n', '-v', ...flag('-R', a.recursive), a.name]);
}

/** For each file that `restorecon` has relabelled, the parts of its label that changed. */
function relabelled(output: string): Dict {
  const rows = output.matchAll(/^(?:Relabeled|restorecon reset) (.*) (?:from|context) (\S+)(?: to |->)(\S+)$/gm);
  const apartFrom = (one: Dict, other: Dict): Dict =>
    new Dict(Array.from(one).filter(([key, part]) => other.get(key) !== part));
  return new Dict(
    Array.from(rows, ([, path = '', from = '', to = '']) => {
      const [old, now] = [partsOf(from), partsOf(to)];
      return [path, dict({ old: apartFrom(old, now), new: apartFrom(now, old) })];
    }),
  );
}

export const fileContextFunctions: FunctionTable = {
  filetype_id_to_string: defineFunction({
    summary: 'Give the name that `semanage` has for a kind of file.',
    params: { filetype: filetype.default('a') },
    run: (a) => FILE_TYPES[a.filetype],
  }),
  fcontext_get_policy: defineFunction({
    summary: 'Give the rule that labels these paths, or None if none has all that is given.',
    params: ruleParams,
    run: async (a, ctx) => (await findRule(ctx, a)) ?? null,
  }),
  fcontext_add_policy: changingRule('Add or change the rule that labels these paths. No file is relabelled.', true),
  fcontext_delete_policy: changingRule('Remove the rule that labels these paths.', false),
  fcontext_policy_is_applied: defineFunction({
    summary: 'List the files whose labels differ from the rules. The text is empty if there are none.',
    params: labelParams,
    run: (a, ctx) => wrongLabels(ctx, a),
  }),
  fcontext_apply_policy: defineFunction({
    summary: 'Give files the labels that the rules have for them.',
    params: labelParams,
    run: async (a, ctx) => {
      const { pid, retcode, stdout, stderr } = await tryTool(ctx, [
        'restorecon',
        '-v',
        '-F',
        ...flag('-R', a.recursive),
        a.name,
      ]);
      return new Outcome(dict({ pid, retcode, stdout, stderr, changes: relabelled(stdout) }), retcode === 0 ? 0 : 1);
    },
  }),
};

function already(a: Rule, state: string, kind: string): Plan {
  const specified = `filetype "${kind}" and sel_type "${a.sel_type ?? 'None'}"`;
  return settled(`SELinux policy for "${a.name}" already ${state} with specified ${specified}.`);
}

const { name, sel_user, sel_level } = ruleParams;

export const fileContextStates: StateTable = {
  fcontext_policy_present: defineState({
    summary: 'Make sure that a rule gives these paths this label. No file is relabelled.',
    params: { name, sel_type, filetype: filetype.default('a'), sel_user, sel_level },
    plan: async (a, ctx) => {
      if (await findRule(ctx, a)) return already(a, 'present', FILE_TYPES[a.filetype]);
      const rule = dict({ filetype: FILE_TYPES[a.filetype], sel_type: a.sel_type });
      return planRuleChange(ctx, {
        fun: 'selinux.fcontext_add_policy',
        kwargs: keywordsFor(ruleParams, a),
        failure: 'Error adding new rule',
        changes: () => dict({ old: dict(), new: dict().set(a.name, rule) }),
      });
    },
  }),
  fcontext_policy_absent: defineState({
    summary: 'Make sure that no such rule labels these paths.',
    params: { ...ruleParams, filetype: filetype.default('a') },
    plan: async (a, ctx) => {
      const rule = await findRule(ctx, a);
      if (!rule) return already(a, 'absent', a.filetype);
      const predicted = dict({ old: dict().set(a.name, rule), new: dict() });
      return planRuleChange(ctx, {
        fun: 'selinux.fcontext_delete_policy',
        kwargs: keywordsFor(ruleParams, a),
        failure: 'Error removing policy',
        predicted,
        changes: () => predicted,
      });
    },
  }),
  fcontext_policy_applied: defineState({
    summary: 'Make sure that files have the labels that the rules have for them.',
    params: labelParams,
    plan: async (a, ctx) => {
      // In a dry run, an earlier state may not have made the file.
      if (statOf(a.name) && (await wrongLabels(ctx, a)) === '')
        return settled(`SElinux policies are already applied for filespec "${a.name}"`);
      return planRuleChange(ctx, {
        fun: 'selinux.fcontext_apply_policy',
        kwargs: keywordsFor(labelParams, a),
        failure: 'Error applying policy',
        changes: (answer) => mappingOf(answer.get('changes')),
      });
    },
  }),
};
