// Modules, sites and config snippets are all enabled by a link, which `a2enmod` or one of its siblings makes.
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../plugin/function.js';
import { type Param, p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import {
  defineState,
  failed,
  pending,
  type StateSpec,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { runTool, safe, tryTool } from '../../system/command/tool.js';
import { isLink } from '../../system/files/inspect.js';
import { onFamily } from '../../system/os-family.js';
import { which } from '../../system/which.js';
import { str } from '../../value/repr.js';
import { dict, truthy } from '../../value/value.js';

const KINDS = {
  mod: { label: 'Mod', noun: 'module', folder: 'mods-enabled', suffix: '.load' },
  site: { label: 'Site', noun: 'site', folder: 'sites-enabled', suffix: '.conf' },
  conf: { label: 'Conf', noun: 'conf', folder: 'conf-enabled', suffix: '.conf' },
} as const;

type Kind = keyof typeof KINDS;
type Verb = 'enable' | 'disable';

function nameParam(kind: Kind): Param<string> {
  return safe.word(`The ${KINDS[kind].noun}, with or without \`${KINDS[kind].suffix}\``);
}

/** The program's name is the function's too. */
function programFor(verb: Verb, kind: Kind): string {
  return `a2${verb === 'enable' ? 'en' : 'dis'}${kind}`;
}

async function isEnabled(ctx: Context, kind: Kind, name: string): Promise<boolean> {
  // SUSE keeps its modules in a variable, not as links.
  if (kind === 'mod' && onFamily('Suse')(ctx.grains)) {
    const listed = which('a2enmod') ? await runTool(ctx, ['a2enmod', '-l']) : '';
    return listed.split(/\s+/).includes(name.replace(/\.(load|conf)$/, ''));
  }
  const { folder, suffix } = KINDS[kind];
  const file = name.endsWith(suffix) || name.endsWith('.conf') ? name : name + suffix;
  const files = kind === 'site' && name === 'default' ? [file, `000-${file}`] : [file];
  return files.some((each) => isLink(`/etc/apache2/${folder}/${each}`));
}

function changingFunction(verb: Verb, kind: Kind): FunctionSpec {
  const { label, noun } = KINDS[kind];
  const [program, title] = [programFor(verb, kind), verb === 'enable' ? 'Enable' : 'Disable'];
  return defineFunction({
    summary: `${title} a ${noun}. Apache is not reloaded.`,
    params: { [kind]: nameParam(kind) },
    run: async (a, ctx) => {
      const name = a[kind] ?? '';
      const answer = (status: string, retcode: number): Outcome =>
        new Outcome(dict({ Name: `Apache2 ${title} ${label}`, [label]: name, Status: status }), retcode);
      // An empty line declines the question that is asked about an essential module.
      const { retcode, stdout, stderr } = await tryTool(ctx, [program, name], { stdin: '\n' });
      if (retcode === 0) return answer(`${label} ${name} ${verb}d`, 0);
      const isMissing = stderr.includes(`${name} does not exist`);
      return answer(isMissing ? `${label} ${name} Not found` : `${stdout}\n${stderr}`.trim(), 1);
    },
  });
}

function functionsFor(kind: Kind): FunctionTable {
  return {
    [programFor('enable', kind)]: changingFunction('enable', kind),
    [programFor('disable', kind)]: changingFunction('disable', kind),
    [`check_${kind}_enabled`]: defineFunction({
      summary: `Say whether a ${KINDS[kind].noun} is enabled.`,
      params: { [kind]: p.str(nameParam(kind).doc) },
      run: (a, ctx) => isEnabled(ctx, kind, a[kind] ?? ''),
    }),
  };
}

export const enablingFunctions: FunctionTable = {
  ...functionsFor('mod'),
  ...functionsFor('site'),
  ...functionsFor('conf'),
};

function stateFor(verb: Verb, kind: Kind): StateSpec {
  const { label, noun } = KINDS[kind];
  const enables = verb === 'enable';
  return defineState({
    summary: `Make sure that an Apache ${noun} is ${verb}d.`,
    params: { name: nameParam(kind) },
    plan: async ({ name }, ctx) => {
      if (truthy(await ctx.call(`apache.check_${kind}_enabled`, [name])) === enables) {
        return settled(`${name} already ${verb}d.`);
      }
      const changes = dict(enables ? { old: null, new: name } : { old: name, new: null });
      return pending(`Apache ${noun} ${name} is set to be ${verb}d.`, changes, async () => {
        const status = str(mappingOf(await ctx.call(`apache.${programFor(verb, kind)}`, [name])).get('Status') ?? '');
        if (status === `${label} ${name} ${verb}d`) return succeeded('', changes);
        return failed(`Failed to ${verb} ${name} Apache ${noun} (${status})`);
      });
    },
  });
}

export function enablingStates(kind: Kind): { readonly states: StateTable } {
  return { states: { enabled: stateFor('enable', kind), disabled: stateFor('disable', kind) } };
}
