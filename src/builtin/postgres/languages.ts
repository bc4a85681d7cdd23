import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { defineState, type StateTable, settled } from '../../plugin/state.js';
import { changeIf, creation, existence, planChange, planObject, removal } from '../../system/databases/objects.js';
import { Dict } from '../../value/value.js';
import { identifier, literal, loginParams, objectName, Psql, type Row, stateLoginParams } from './psql.js';

const maintenance_db = objectName('The database');
const language = { name: objectName('The procedural language'), maintenance_db };
const params = { ...language, ...loginParams };

const LISTING = 'SELECT lanname AS name FROM pg_language';

function find(psql: Psql, name: string): Promise<Row | undefined> {
  return psql.find(LISTING, 'name', name);
}

function create(psql: Psql, name: string): Promise<string> {
  return psql.run(`CREATE LANGUAGE ${identifier(name)}`);
}

/** A language that came as an extension can only be dropped as one. */
async function drop(psql: Psql, name: string): Promise<string> {
  const isExtension = await psql.value(`EXISTS (SELECT FROM pg_extension WHERE extname = ${literal(name)})`);
  return psql.run(`DROP ${isExtension === 't' ? 'EXTENSION' : 'LANGUAGE'} ${identifier(name)}`);
}

export const languageFunctions: FunctionTable = {
  language_list: defineFunction({
    summary: 'List the languages of a database.',
    params: { maintenance_db, ...loginParams },
    run: async (a, ctx) => new Dict((await new Psql(ctx, a).rows(LISTING)).map(({ name = '' }) => [name, name])),
  }),
  language_exists: defineFunction({
    summary: 'Say whether a database has a language.',
    params,
    run: (a, ctx) => existence(ctx, find(new Psql(ctx, a), a.name)),
  }),
  language_create: defineFunction({
    summary: 'Add a language to a database.',
    params,
    run: async (a, ctx) => {
      const psql = new Psql(ctx, a);
      return changeIf(!(await find(psql, a.name)), () => create(psql, a.name));
    },
  }),
  language_remove: defineFunction({
    summary: 'Remove a language from a database.',
    params,
    run: async (a, ctx) => {
      const psql = new Psql(ctx, a);
      return changeIf(await find(psql, a.name), () => drop(psql, a.name));
    },
  }),
};

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a database has a language.',
    params: { ...language, ...stateLoginParams },
    plan: (a, ctx, site) => {
      const psql = Psql.forState(ctx, a);
      return planObject(site, find(psql, a.name), (row) => {
        if (row) return settled(`Language ${a.name} is already installed`);
        return planChange({
          ...creation('Language', a.name),
          would: `Language ${a.name} is set to be installed`,
          did: `Language ${a.name} has been installed`,
          make: () => create(psql, a.name),
        });
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a database lacks a language.',
    params: { ...language, ...stateLoginParams },
    plan: (a, ctx, site) => {
      const psql = Psql.forState(ctx, a);
      return planObject(site, find(psql, a.name), (row) =>
        row
          ? planChange({ ...removal('Language', a.name), make: () => drop(psql, a.name) })
          : settled(`Language ${a.name} is not present so it cannot be removed`),
      );
    },
  }),
};
