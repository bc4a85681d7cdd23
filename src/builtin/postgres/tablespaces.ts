import { resolve } from 'node:path';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { defineState, impossible, type StateTable, settled } from '../../plugin/state.js';
import { changeIf, creation, existence, planChange, planObject } from '../../system/databases/objects.js';
import { str } from '../../value/repr.js';
import { Dict, dict } from '../../value/value.js';
import { absentState } from './absent.js';
import {
  clause,
  connectionParams,
  identifier,
  literal,
  objectName,
  Psql,
  type Row,
  rowsBy,
  runas,
  serverParams,
  stateParams,
} from './psql.js';

const name = objectName('The tablespace');
const location = p.str('Its folder, which must exist');
const createParams = {
  options: p.dict('Its options, such as `seq_page_cost`').optional(),
  owner: p.str('Its owner').optional(),
};
const alterParams = {
  new_name: objectName('Its new name').optional(),
  new_owner: p.str('Its new owner').optional(),
  set_option: p.dict('Options to set').optional(),
  reset_option: p.str('An option to unset').optional(),
};

const LISTING = `SELECT spcname AS "Name", pg_get_userbyid(spcowner) AS "Owner", spcacl AS "ACL", spcoptions AS "Opts",
  pg_tablespace_location(oid) AS "Location" FROM pg_tablespace`;

function find(psql: Psql, tablespace: string): Promise<Row | undefined> {
  return psql.serverWide.find(LISTING, 'Name', tablespace);
}

function optionList(options: Dict): string {
  return `(${Array.from(options, ([key, value]) => `${identifier(str(key))} = ${literal(str(value))}`).join(', ')})`;
}

function create(psql: Psql, tablespace: string, folder: string, a: Args<typeof createParams>): Promise<string> {
  const [owner, options] = [
    clause('OWNER', a.owner, identifier),
    a.options?.size ? ` WITH ${optionList(a.options)}` : '',
  ];
  return psql.run(`CREATE TABLESPACE ${identifier(tablespace)}${owner} LOCATION ${literal(folder)}${options}`);
}

function alter(psql: Psql, tablespace: string, a: Partial<Args<typeof alterParams>>): Promise<string> {
  const actions = [
    a.new_owner && `OWNER TO ${identifier(a.new_owner)}`,
    a.set_option?.size && `SET ${optionList(a.set_option)}`,
    a.reset_option && `RESET (${identifier(a.reset_option)})`,
    a.new_name && `RENAME TO ${identifier(a.new_name)}`,
  ].filter(Boolean);
  return psql.run(actions.map((action) => `ALTER TABLESPACE ${identifier(tablespace)} ${action}`).join(';'));
}

function drop(psql: Psql, tablespace: string): Promise<string> {
  return psql.run(`DROP TABLESPACE ${identifier(tablespace)}`);
}

export const tablespaceFunctions: FunctionTable = {
  tablespace_list: defineFunction({
    summary: 'Describe every tablespace.',
    params: connectionParams,
    run: async (a, ctx) => rowsBy('Name', await new Psql(ctx, a).rows(LISTING)),
  }),
  tablespace_exists: defineFunction({
    summary: 'Say whether a tablespace exists.',
    params: { name, ...connectionParams },
    run: (a, ctx) => existence(ctx, find(new Psql(ctx, a), a.name)),
  }),
  tablespace_create: defineFunction({
    summary: 'Add a tablespace.',
    params: { name, location, ...createParams, ...connectionParams },
    run: async (a, ctx) => {
      const psql = new Psql(ctx, a);
      return changeIf(!(await find(psql, a.name)), () => create(psql, a.name, a.location, a));
    },
  }),
  tablespace_alter: defineFunction({
    summary: "Change a tablespace's name, owner or options.",
    params: { name, ...serverParams, ...alterParams, runas },
    run: (a, ctx) => alter(new Psql(ctx, a), a.name, a).then(() => true),
  }),
  tablespace_remove: defineFunction({
    summary: 'Remove a tablespace.',
    params: { name, ...connectionParams },
    run: async (a, ctx) => {
      const psql = new Psql(ctx, a);
      return changeIf(await find(psql, a.name), () => drop(psql, a.name));
    },
  }),
};

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a tablespace exists, with this owner and these options.',
    params: { name, directory: location, ...createParams, ...stateParams },
    plan: (a, ctx, site) => {
      const [psql, subject] = [Psql.forState(ctx, a), `Tablespace ${a.name}`];
      return planObject(site, find(psql, a.name), (row) => {
        if (!row)
          return planChange({ ...creation('Tablespace', a.name), make: () => create(psql, a.name, a.directory, a) });
        if (row.Location !== resolve('/', a.directory)) {
          return impossible(
            `${subject} is not at the right location. This is unfixable without dropping and recreating the tablespace.`,
          );
        }
        const owner = a.owner && a.owner !== row.Owner ? a.owner : undefined;
        const current = (row.Opts ?? '').split(/[{,}]/);
        const unset = [...(a.options ?? [])].filter(([key, value]) => !current.includes(`${str(key)}=${str(value)}`));
        const options = unset.length > 0 ? new Dict(unset) : undefined;
        if (!owner && !options) return settled(`${subject} is already present`);
        return planChange({
          would: `${subject} ${options ? 'options' : 'owner'} to be altered`,
          did: `${subject} ${options ? 'opts' : 'owner'} changed`,
          failure: `Failed to change tablespace ${a.name}`,
          changes: dict().set(a.name, dict({ owner, options })),
          make: () => alter(psql, a.name, { new_owner: owner, set_option: options }),
        });
      });
    },
  }),
  absent: absentState('Tablespace', find, drop),
};
