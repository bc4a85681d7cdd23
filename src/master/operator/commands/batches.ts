import { readBatchReport } from '../../../client/batch-report.js';
import { numberField, readJobRequest, textField } from '../../../protocol/operator/messages.js';
import { Dict, type Value } from '../../../value/value.js';
import type { Caller } from '../../jobs/caller.js';
import type { Batches } from '../../runners/batches.js';

type Command = (parts: { readonly batches: Batches }, caller: Caller, body: Dict) => Promise<Value>;

function part(body: Dict, name: string): Dict {
  const value = body.get(name);
  return value instanceof Dict ? value : new Dict();
}

function jidIn(body: Dict): string {
  return textField(body, 'jid') ?? '';
}

/** Any caller may use these, for batches of their own. */
export const BATCH_COMMANDS: ReadonlyMap<string, Command> = new Map<string, Command>([
  [
    'batches.begin',
    ({ batches }, caller, body) =>
      batches.begin(
        caller,
        readJobRequest(part(body, 'job')),
        readBatchReport(part(body, 'report')),
        numberField(body, 'pid'),
      ),
  ],
  ['batches.report', async ({ batches }, caller, body) => batches.report(caller, jidIn(body), readBatchReport(body))],
  [
    'batches.start',
    ({ batches }, caller, body) =>
      batches.start(
        caller,
        { ...readJobRequest(part(body, 'job')), detach: false },
        {
          size: textField(body, 'size'),
          wait: numberField(body, 'wait'),
          subset: numberField(body, 'subset'),
          failhard: body.get('failhard') === true,
        },
      ),
  ],
  ['batches.list', async ({ batches }, caller) => batches.list(caller)],
  ['batches.status', async ({ batches }, caller, body) => batches.status(caller, jidIn(body))],
  ['batches.stop', async ({ batches }, caller, body) => batches.stop(caller, jidIn(body))],
]);
