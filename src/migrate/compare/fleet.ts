import { type BatchEvent, runBatch } from '../../client/batch.js';
import { fleetOf } from '../../client/fleet-calls.js';
import { describeAbsence, describeSilence } from '../../client/silence.js';
import { CommandError } from '../../core/errors.js';
import { SourceError } from '../../core/source-error.js';
import type { Context } from '../../plugin/context.js';
import type { JobRequest } from '../../plugin/fleet.js';
import { Outcome } from '../../plugin/function.js';
import { toWireArgs } from '../../plugin/wire-args.js';
import { compareText } from '../../value/compare.js';
import { dumpJson, parseJson } from '../../value/json.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { type Finding, showFinding, withoutExcerpt } from './findings.js';
import type { CompareRequest } from './params.js';

const FUNCTION = 'migrate.compare';
const NOT_INSTALLED = 99;
/** A minion that runs Salt renders this, and so names its own config and Python. Our arguments come in the environment. */
const CALL_OUR_COMMAND = `for saltpan in /opt/saltpan/bin/saltpan "$(command -v saltpan)" ''; do [ -x "$saltpan" ] && break; done
[ -n "$saltpan" ] || exit ${NOT_INSTALLED}
exec "$(dirname "$(readlink -f "$saltpan")")/salt-call" -c "$(dirname {{ opts['conf_file'] | quote }})" \
--no-return-event --out=json -l error ${FUNCTION} "$COMPARE_SALTENV" "$COMPARE_PILLARENV" "$COMPARE_VALUES" \
"$COMPARE_RENDER_TIMEOUT" python={{ grains.get('pythonexecutable', 'null') | quote }}`;
/** Beside rendering twice, the command signs in and looks for Salt. */
const OVERHEAD_SECONDS = 180;

interface FleetRequest extends CompareRequest {
  readonly tgt: Value;
  readonly tgt_type: string;
  readonly timeout: number | null;
  readonly batch: string;
}

/** Has each minion compare its highstate, through our function or, where it runs Salt, through our `salt-call`. */
export async function compareFleet(request: FleetRequest, ctx: Context): Promise<Outcome> {
  const { tgt, tgt_type, saltenv, pillarenv, values, render_timeout } = request;
  const reports = new Map<string, Dict>();
  const run = async (job: Omit<JobRequest, 'timeout'>, take: (id: string, value: Value) => void): Promise<void> => {
    const timeout = request.timeout ?? ctx.opts.get('timeout');
    for await (const event of runBatch(fleetOf(ctx), { ...job, timeout }, { size: request.batch }, ctx.signal)) {
      if (event.type === 'return') take(event.id, event.value);
      else if (event.type === 'absent' || event.type === 'silent') reports.set(event.id, unanswered(event));
    }
  };
  const given = { saltenv, pillarenv, values, render_timeout };
  const others: string[] = [];
  const arg = toWireArgs({ args: [], kwargs: dict(given) });
  await run({ target: { expression: tgt, type: tgt_type }, fun: FUNCTION, arg }, (id, value) => {
    if (str(value).includes(`'${FUNCTION}' is not available`)) others.push(id);
    else reports.set(id, reportIn(value) ?? failure('saltpan_error', str(value)));
  });
  if (others.length > 0) {
    const env = Object.entries(given).map(([name, value]): [string, string] => [
      `COMPARE_${name.toUpperCase()}`,
      `${name}=${dumpJson(value)}`,
    ]);
    const settings = dict({ ignore_retcode: true, template: 'jinja', shell: '/bin/sh', python_shell: true }).update(
      dict({ env: new Dict(env), timeout: 2 * render_timeout + OVERHEAD_SECONDS, reset_system_locale: false }),
    );
    const job = { fun: 'cmd.run_all', arg: toWireArgs({ args: [CALL_OUR_COMMAND], kwargs: settings }) };
    await run({ ...job, target: { expression: others, type: 'list' } }, (id, ran) => reports.set(id, reportOf(ran)));
    for (const id of others) if (!reports.has(id)) reports.set(id, failure('no_answer', 'Its key has been deleted.'));
  }
  if (reports.size === 0) throw new CommandError('No minions matched the target.');
  const sorted = [...reports].sort(([a], [b]) => compareText(a, b));
  const ready = sorted.filter(([, report]) => report.get('ready') === true).map(([id]) => id);
  return new Outcome(dict({ ready, minions: new Dict(sorted) }), Number(ready.length < sorted.length), 'comparison');
}

function reportIn(value: Value | undefined): Dict | undefined {
  return value instanceof Dict && value.has('findings') ? value : undefined;
}

/** Reads the result of `cmd.run_all`. */
function reportOf(ran: Value): Dict {
  if (!(ran instanceof Dict)) return failure('salt_error', `Salt could not start the comparison: ${str(ran)}`);
  if (ran.get('retcode') === NOT_INSTALLED) {
    return failure('not_installed', "Saltpan is not installed here. Install the package 'saltpan'.");
  }
  const [stdout = '', stderr = ''] = ['stdout', 'stderr'].map((key) => str(ran.get(key) ?? ''));
  try {
    const printed = parseJson(stdout);
    const report = reportIn(printed instanceof Dict ? printed.get('local') : undefined);
    if (report) return report;
  } catch (error) {
    if (!(error instanceof SourceError)) throw error;
  }
  return failure('saltpan_error', `Saltpan's salt-call gave no report. ${stderr || stdout}`);
}

function unanswered(event: Extract<BatchEvent, { type: 'absent' | 'silent' }>): Dict {
  return failure(
    'no_answer',
    event.type === 'absent' ? describeAbsence(event) : describeSilence(event, event.jid ?? ''),
  );
}

function failure(kind: Finding['kind'], message: string): Dict {
  const findings = [showFinding({ kind, message: withoutExcerpt(message) })];
  return dict({ ready: false, states: null, needs_salt: [], findings });
}
