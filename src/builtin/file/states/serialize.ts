import { readFileSync } from 'node:fs';
import { CommandError, isExplained } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { type Args, p } from '../../../plugin/params.js';
import { defineState, impossible, type Plan, pending, type StateSpec, settled } from '../../../plugin/state.js';
import { fileParam } from '../../../system/files/arguments.js';
import { isFile } from '../../../system/files/inspect.js';
import { requireAbsolute } from '../../../system/files/paths.js';
import { Permissions } from '../../../system/files/permissions.js';
import { readTextFile } from '../../../system/files/text-file.js';
import { equal } from '../../../value/compare.js';
import { encodeText } from '../../../value/encodings.js';
import { traverse } from '../../../value/lookup.js';
import { updateInPlace } from '../../../value/merge.js';
import { Dict, deepCopy, dict, truthy, type Value } from '../../../value/value.js';
import { encodingParams } from '../operations/inline-contents.js';
import { ownerParams } from './shared-params.js';
import { inspectDestination, planWrite, writeParams } from './write-plan.js';

const serializeParams = {
  name: fileParam.path('The file'),
  dataset: p.any('The data').default(null),
  dataset_pillar: fileParam.text('The pillar key that holds the data'),
  serializer: fileParam.text('The format: yaml, which is the default, json, configparser or msgpack'),
  formatter: fileParam.text('An older name for serializer'),
  serializer_opts: p.list('Options for the serializer, as a list of mappings').default(null),
  deserializer_opts: p.list('The same, for reading the file under merge_if_exists').default(null),
  merge_if_exists: p.bool("Merge the data into the file's own").default(false),
  create: p.bool('Create the file if it is missing').default(true),
  ...ownerParams,
  mode: fileParam.mode('The mode'),
  ...encodingParams,
  ...writeParams,
};

type SerializeArgs = Args<typeof serializeParams>;

const ABSENT = '<_null_>';

export const serialize: StateSpec = defineState({
  summary: 'Keep data in a file as YAML, JSON or INI sections.',
  params: serializeParams,
  toleratesUnknown: true,
  async plan(a, ctx, site) {
    if (a.deserializer_opts.length > 0 && !a.merge_if_exists) {
      site.warn("The 'deserializer_opts' option is ignored unless merge_if_exists is set to True.");
    }
    requireAbsolute(a.name);
    if (!a.create && !isFile(a.name)) return settled(`File ${a.name} is not present and is not set for creation`);
    if (a.serializer && a.formatter) return impossible('Only one of serializer and formatter are allowed');
    const format = (a.serializer ?? a.formatter ?? 'yaml').toLowerCase();
    const target = inspectDestination(a.name, a.follow_symlinks);
    if (target.stats?.isDirectory()) return impossible(`Specified target ${a.name} is a directory`);
    const serializers = await import('../../../tree/render/serializers.js');
    const old = a.merge_if_exists && target.stats ? readData(a, format, serializers.deserialize) : null;
    const given = datasetOf(a, ctx);
    const data = old instanceof Dict && given instanceof Dict ? updateInPlace(deepCopy(old), deepCopy(given)) : given;
    const permissions = await Permissions.of(a.user, a.group, a.mode);
    if (old !== null && equal(old, data)) {
      const plan = planWrite(ctx, target, { content: null, permissions }, a);
      return plan.predicted.result ? settled(plan.predicted.comment) : plan;
    }
    const written = serializers.serialize(format, data, optionsFor(format, a));
    const content = typeof written === 'string' ? encodeText(`${written}\n`, a.encoding, a.encoding_errors) : written;
    const plan = planWrite(ctx, target, { content, permissions }, a);
    const diff = old instanceof Dict && data instanceof Dict && a.show_changes ? dataDiff(old, data) : undefined;
    return plan.predicted.result ? plan : reworded(plan, a.name, diff);
  },
});

function reworded(plan: Plan, name: string, diff: Dict | undefined): Plan {
  const shown = (changes: Dict): Dict => (diff && changes.has('diff') ? new Dict(changes).set('diff', diff) : changes);
  return pending(`Dataset will be serialized and stored into ${name}`, shown(plan.predicted.changes), async () => {
    const report = await plan.apply();
    return { ...report, changes: shown(report.changes) };
  });
}

function datasetOf({ dataset, dataset_pillar: key }: SerializeArgs, ctx: Context): Value {
  if (key !== null && truthy(dataset))
    throw new CommandError("Only one of 'dataset' and 'dataset_pillar' is permitted");
  const data = key === null ? dataset : traverse(ctx.pillar, key);
  if (data === undefined) throw new CommandError(`Pillar ${key} does not exist`);
  if (data === null) throw new CommandError("Neither 'dataset' nor 'dataset_pillar' was defined");
  return data;
}

function readData(
  a: SerializeArgs,
  format: string,
  read: (format: string, data: string | Uint8Array, file: string, options: Dict) => Value,
): Value {
  try {
    const data = format === 'msgpack' ? readFileSync(a.name) : readTextFile(a.name, { encoding: a.encoding }).text;
    const isEmpty = (typeof data === 'string' ? data.trim() : data).length === 0;
    return isEmpty ? null : read(format, data, a.name, joined(a.deserializer_opts, 'deserializer_opts'));
  } catch (error) {
    throw isExplained(error) ? new CommandError(`Failed to deserialize existing data: ${error.message}`) : error;
  }
}

function optionsFor(format: string, a: SerializeArgs): Dict {
  const options = new Dict();
  if (format === 'json') options.update(dict({ indent: 2, separators: [',', ': '], sort_keys: true }));
  if (format === 'yaml') options.update(dict({ default_flow_style: false, allow_unicode: a.encoding !== null }));
  // An option that was read without a value has to be written back.
  const allow_no_value = joined(a.deserializer_opts, 'deserializer_opts').get('allow_no_value');
  if (format === 'configparser') options.update(dict({ allow_no_value }));
  return options.update(joined(a.serializer_opts, 'serializer_opts'));
}

function joined(items: readonly Value[], argument: string): Dict {
  const options = new Dict();
  for (const item of items) {
    if (!(item instanceof Dict)) throw new CommandError(`Each of ${argument} must be a mapping`);
    options.update(item);
  }
  return options;
}

/** The old and new value of each key that differs, at any depth. */
function dataDiff(old: Dict, data: Dict): Dict {
  const diff = new Dict();
  for (const [key, value] of data) {
    const before = old.get(key);
    if (before !== undefined && equal(before, value)) continue;
    const isNested = before instanceof Dict && value instanceof Dict;
    diff.set(
      key,
      isNested ? dataDiff(before, value) : dict({ old: before === undefined ? ABSENT : before, new: value }),
    );
  }
  return diff;
}
