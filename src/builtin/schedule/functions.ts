import { dumpYaml } from '../../languages/yaml/dump.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { askRunning } from '../../plugin/perform.js';
import { readSavedSchedule, SCHEDULE_SETTINGS } from '../../schedule/saved.js';
import { equal } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import { openSchedule } from './current.js';
import { fireTimeFunctions } from './fire-times.js';
import { buildItem, ITEM_PARAMS, SAVE_PARAMS, say, shownItem } from './items.js';
import { transferFunctions } from './transfer.js';

const name = p.str("The job's name");
const test = p.bool('Only say what would be done').default(false);
const CHANGE_PARAMS = { ...SAVE_PARAMS, test };

function done(comment: Value, changes: Dict = new Dict()): Dict {
  return dict({ result: true, comment, changes });
}

function notDone(comment: string): Dict {
  return dict({ result: false, comment, changes: new Dict() });
}

function change(job: string, what: Value): Dict {
  return new Dict([[job, what]]);
}

function switchJob(verb: 'Enable' | 'Disable'): FunctionSpec {
  const state = `${verb.toLowerCase()}d`;
  return defineFunction({
    summary: `${verb} a scheduled job.`,
    params: { name, ...CHANGE_PARAMS },
    run: async (a, ctx) => {
      const schedule = await openSchedule(ctx, a.offline);
      const entry = schedule.all.get(a.name);
      if (!(entry instanceof Dict)) return notDone(`Job ${a.name} does not exist.`);
      if (a.test) return done(`Job: ${a.name} would be ${state} in schedule.`);
      await schedule.set(a.name, new Dict(entry).set('enabled', verb === 'Enable'), a.persist);
      return done(`${verb}d Job ${a.name} in schedule.`, change(a.name, state));
    },
  });
}

function switchAll(verb: 'Enable' | 'Disable'): FunctionSpec {
  const state = `${verb.toLowerCase()}d`;
  return defineFunction({
    summary: `${verb} the whole schedule.`,
    params: CHANGE_PARAMS,
    run: async (a, ctx) => {
      if (a.test) return done(`Schedule would be ${state}.`);
      await (await openSchedule(ctx, a.offline)).set('enabled', verb === 'Enable', a.persist);
      return done(`${verb}d schedule on minion.`, change('schedule', state));
    },
  });
}

export const functions: FunctionTable = {
  list: defineFunction({
    summary: 'Show the scheduled jobs.',
    params: {
      show_all: p.bool("Include the housekeeping that Salt's minion has saved").default(false),
      show_disabled: p.bool('Include disabled jobs').default(true),
      where: p.oneOf('Only the jobs from the config, or from pillar', ['opts', 'pillar']).optional(),
      return_yaml: p.bool('Give YAML text rather than data').default(true),
      offline: SAVE_PARAMS.offline,
    },
    examples: ["salt '*' schedule.list"],
    run: async (a, ctx) => {
      const { own, fromPillar, all } = await openSchedule(ctx, a.offline);
      const saved = a.return_yaml ? await readSavedSchedule(ctx.opts) : undefined;
      const listed = new Dict();
      for (const [job, entry] of a.where === null ? all : a.where === 'opts' ? own : fromPillar) {
        const item = shownItem(job, entry);
        const isJob = item instanceof Dict && !SCHEDULE_SETTINGS.includes(str(job));
        if ((str(job).startsWith('__') && !a.show_all) || (isJob && !a.show_disabled && !truthy(item.get('enabled'))))
          continue;
        listed.set(job, isJob && a.return_yaml ? item.set('saved', saved?.has(job) === true) : item);
      }
      return a.return_yaml ? dumpYaml(dict({ schedule: listed }), { flowStyle: false, sortKeys: true }) : listed;
    },
  }),
  is_enabled: defineFunction({
    summary: 'Say whether the schedule is enabled, or describe one job.',
    params: { name: name.optional() },
    run: async (a, ctx) => {
      const { all } = await openSchedule(ctx, false);
      if (a.name === null) return all.get('enabled') ?? true;
      return all.has(a.name) ? shownItem(a.name, all.get(a.name) ?? null) : new Dict();
    },
  }),
  build_schedule_item: defineFunction({
    summary: 'Check the settings of a job, and show it as it would stand in the schedule.',
    params: { name, ...ITEM_PARAMS },
    run: (a, ctx) => {
      const item = buildItem(a.name, a, ctx);
      return typeof item === 'string' ? dict({ result: false, comment: item }) : item;
    },
  }),
  add: defineFunction({
    summary: 'Add a job to the schedule.',
    params: { name, ...ITEM_PARAMS, ...CHANGE_PARAMS },
    examples: ["salt '*' schedule.add converge function=state.apply hours=1 splay=300"],
    run: async (a, ctx) => {
      const [schedule, item] = [await openSchedule(ctx, a.offline), buildItem(a.name, a, ctx)];
      if (schedule.all.has(a.name)) return notDone(`Job ${a.name} already exists in schedule.`);
      if (typeof item === 'string') return notDone(item);
      if (a.test) return done(`Job: ${a.name} would be added to schedule.`);
      await schedule.set(a.name, item, a.persist);
      return done(`Added job: ${a.name} to schedule.`, change(a.name, 'added'));
    },
  }),
  modify: defineFunction({
    summary: "Replace a job's settings. Only its function is kept if none is given.",
    params: { name, ...ITEM_PARAMS, ...CHANGE_PARAMS },
    run: async (a, ctx) => {
      const schedule = await openSchedule(ctx, a.offline);
      const old = shownItem(a.name, schedule.all.get(a.name) ?? null);
      if (!(old instanceof Dict)) return notDone(`Job ${a.name} does not exist in schedule.`);
      const item = buildItem(a.name, { ...a, function: a.function ?? str(old.get('function') ?? null) }, ctx);
      if (typeof item === 'string') return notDone(item);
      if (equal(item, old)) return done(`Job ${a.name} in correct state`);
      const changes = change(a.name, dict({ old, new: item }));
      if (a.test) return done(`Job: ${a.name} would be modified in schedule.`, changes);
      await schedule.set(a.name, item, a.persist);
      return done(`Modified job: ${a.name} in schedule.`, changes);
    },
  }),
  delete: defineFunction({
    summary: 'Remove a job from the schedule.',
    params: { name, ...CHANGE_PARAMS },
    run: async (a, ctx) => {
      const schedule = await openSchedule(ctx, a.offline);
      if (!schedule.all.has(a.name)) return notDone(`Job ${a.name} does not exist.`);
      if (a.test) return done(`Job: ${a.name} would be deleted from schedule.`);
      await schedule.set(a.name, null, a.persist);
      return done(`Deleted Job ${a.name} from schedule.`, change(a.name, 'removed'));
    },
  }),
  purge: defineFunction({
    summary: 'Remove every job from the schedule.',
    params: CHANGE_PARAMS,
    run: async (a, ctx) => {
      const schedule = await openSchedule(ctx, a.offline);
      const isJob = (job: string): boolean => !SCHEDULE_SETTINGS.includes(job) && !job.startsWith('__');
      const jobs = Array.from(schedule.all.keys(), str).filter(isJob);
      if (a.test) return done(jobs.map((job) => `Job: ${job} would be deleted from schedule.`));
      // A job that is in both the config and pillar must be deleted twice.
      for (const job of [...schedule.own.keys(), ...schedule.fromPillar.keys()].map(str).filter(isJob)) {
        await schedule.set(job, null, a.persist);
      }
      return done(
        jobs.map((job) => `Deleted job: ${job} from schedule.`),
        new Dict(jobs.map((job) => [job, 'removed'])),
      );
    },
  }),
  enable_job: switchJob('Enable'),
  disable_job: switchJob('Disable'),
  enable: switchAll('Enable'),
  disable: switchAll('Disable'),
  run_job: defineFunction({
    summary: 'Start a scheduled job now.',
    params: { name, force: p.bool('Even if it is disabled').default(false) },
    run: async (a, ctx) => {
      const item = shownItem(a.name, (await openSchedule(ctx, false)).all.get(a.name) ?? null);
      if (!(item instanceof Dict)) return say(false, `Job ${a.name} does not exist.`);
      if (!a.force && !truthy(item.get('enabled'))) return say(true, `Job ${a.name} is disabled.`);
      const started = await askRunning(ctx, 'schedule.run', dict({ name: a.name }));
      if (started) return say(true, `Scheduling Job ${a.name} on minion.`);
      const reason = "It is still running or not valid: see the minion's log.";
      return say(false, `Failed to run job ${a.name} on minion. ${reason}`);
    },
  }),
  ...fireTimeFunctions,
  ...transferFunctions,
  save: defineFunction({
    summary: "Save the running schedule, without pillar's jobs, for the next start.",
    params: { test },
    run: async (a, ctx) => {
      if (!a.test) await askRunning(ctx, 'schedule.save');
      const comment = a.test ? 'Schedule would be saved.' : 'Schedule (non-pillar items) saved.';
      return dict({ result: true, comment });
    },
  }),
  reload: defineFunction({
    summary: 'Read the saved schedule and pillar again.',
    params: {},
    run: async (_, ctx) => {
      await ctx.node.askDaemon('refreshPillar');
      await askRunning(ctx, 'schedule.reload');
      const comment = ctx.pillar.has('schedule') ? ['Reloaded schedule from pillar on minion.'] : [];
      return dict({ result: true, comment });
    },
  }),
};
