import { SaltError } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import type { RenderRequest } from '../../../plugin/render.js';
import { Dict, dict, type Value } from '../../../value/value.js';
import { PythonException } from '../../extensions/python/interpreter.js';
import { askPython } from '../../extensions/python/request.js';
import { fromWire, toWire, type Wire } from '../../extensions/python/wire.js';
import { diskPathOf, slsVariables } from './variables.js';

/** Runs Python source and gives what its `run()` returns. */
export async function renderPython(source: string, request: RenderRequest, ctx: Context): Promise<Value> {
  const { file, saltenv, sls = '', variables: given = new Dict() } = request;
  const own = slsVariables(sls, request);
  if ('tplpath' in own && source.includes('tplpath')) own.tplpath = await diskPathOf(request, ctx);
  const variables = dict({ ...own, __sls__: sls, saltenv, context: given }).update(given);
  const message = { op: 'render', source, file, saltenv, variables: toWire(variables) };
  try {
    return fromWire((await askPython(message, { ctx, kind: 'renderers', label: file })) as Wire);
  } catch (error) {
    throw error instanceof PythonException ? new SaltError(error.message) : error;
  }
}
