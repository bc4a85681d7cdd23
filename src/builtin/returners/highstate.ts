import { access } from 'node:fs/promises';
import { dirname } from 'node:path';
import { writeAtomic } from '../../core/atomic-write.js';
import { CommandError, errorCode, messageOf, OutageError } from '../../core/errors.js';
import { escapeHtml } from '../../languages/jinja/runtime/objects.js';
import { dumpYaml } from '../../languages/yaml/dump.js';
import { compareText } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { Dict, dict, Float, numberOf, sequenceOf, truthy, type Value } from '../../value/value.js';
import { choiceSetting, jsonLine, type Returner, type ReturnerHost, type Setting, textSetting } from './returner.js';

const STYLE = '__style__';
const COLOURS: ReadonlyMap<Value, string> = new Map([
  ['failed', 'red'],
  ['changed', 'green'],
  ['unchanged', 'blue'],
]);

/** A report is made of lists of rows. A row has one name with its value, and perhaps a style. */
function rows(fields: Readonly<Record<string, Value | undefined>>): Dict[] {
  return Array.from(dict(fields), (field) => new Dict([field]));
}

function sortedRows(value: Value): Value {
  if (!(value instanceof Dict)) return value;
  const sorted = [...value].sort(([a], [b]) => compareText(str(a), str(b)));
  return sorted.map(([name, item]) => new Dict([[name, sortedRows(item)]]));
}

function stateRow([key, state]: readonly [Value, Dict]): Dict {
  const [module, id = '', ...rest] = str(key).split('_|-');
  const [result = null, changes = null] = [state.get('result'), state.get('changes')];
  const style = !truthy(result) ? 'failed' : truthy(changes) ? 'changed' : 'unchanged';
  const fields = rows({
    function: `${module}.${rest.pop()}`,
    name: rest.join('_|-'),
    result,
    duration: state.get('duration') ?? new Float(0),
    comment: state.get('comment') ?? '',
    changes: style === 'changed' ? sortedRows(changes) : undefined,
    started: state.get('start_time'),
  });
  return new Dict([[id, fields]]).set(STYLE, style);
}

/** A run that did not compile has messages in place of states, and counts as failed. */
function reportOf(result: Dict): { report: Dict[]; failed: boolean; changed: boolean } {
  const returned = result.get('return') ?? null;
  const entries = returned instanceof Dict ? [...returned] : [];
  const number = (state: Dict, field: string): number => Number(numberOf(state.get(field)) ?? 0);
  const states = entries
    .filter((entry): entry is [Value, Dict] => entry[1] instanceof Dict && entry[1].has('result'))
    .sort(([, a], [, b]) => number(a, '__run_num__') - number(b, '__run_num__'));
  const failed = states.filter(([, state]) => !truthy(state.get('result'))).length;
  const changed = states.filter(([, state]) => truthy(state.get('changes'))).length;
  const counts = rows({ failed, unchanged: states.length - failed - changed, changed });
  const duration = new Float(states.reduce((sum, [, state]) => sum + number(state, 'duration'), 0));
  const hasErrors = states.length === 0 && truthy(result.get('retcode'));
  const report = rows({
    stats: [
      dict({ total: states.length }),
      ...counts.map((row) => row.set(STYLE, [...row.keys()][0] ?? null)),
      dict({ duration }),
    ],
    job: rows({
      function: result.get('fun'),
      arguments: result.get('fun_args'),
      jid: result.get('jid'),
      success: result.get('success'),
      retcode: result.get('retcode'),
    }),
    states: states.map(stateRow),
    errors: hasErrors ? returned : undefined,
  });
  return { report, failed: failed > 0 || hasErrors, changed: changed > 0 };
}

function html(value: Value): string {
  const items = sequenceOf(value);
  if (!items) return `<pre style="margin:0;white-space:pre-wrap">${escapeHtml(value)}</pre>`;
  const lines = items.map((item) => {
    const fields = item instanceof Dict ? [...item].filter(([name]) => name !== STYLE) : [];
    const colour = item instanceof Dict && COLOURS.get(item.get(STYLE) ?? null);
    const cells = (fields.length === 1 ? fields.flat() : [item]).map((cell) => `<td valign="top">${html(cell)}</td>`);
    return `<tr${colour ? ` style="color:${colour}"` : ''}>${cells.join('')}</tr>\n`;
  });
  return `<table rules="all" cellpadding="2" style="color:inherit">\n${lines.join('')}</table>`;
}

function withGrains(text: string, { grains }: ReturnerHost): string {
  return text.replace(/\{([^{}]*)\}/g, (_, name: string) => str(grains.get(name) ?? ''));
}

async function mail(subject: string, body: { text?: string; html?: string }, setting: Setting): Promise<void> {
  const { createTransport } = await import('nodemailer');
  const [host = 'localhost', user, pass] = ['smtp_server', 'smtp_username', 'smtp_password'].map((name) =>
    textSetting(setting, name),
  );
  const [from, to] = [textSetting(setting, 'smtp_sender'), [setting('smtp_recipients') ?? []].flat().map(str)];
  const [port, requireTLS] = [Number(textSetting(setting, 'smtp_port') ?? 25), truthy(setting('smtp_tls'))];
  const auth = user && pass ? { user, pass } : undefined;
  const limits = { connectionTimeout: 10_000, greetingTimeout: 10_000, socketTimeout: 20_000 };
  try {
    await createTransport({ host, port, auth, requireTLS, ignoreTLS: !requireTLS, ...limits }).sendMail({
      from,
      to,
      subject,
      ...body,
    });
  } catch (error) {
    const isOutage = ['ECONNECTION', 'ETIMEDOUT', 'ESOCKET', 'EDNS'].includes(errorCode(error) ?? '');
    throw new (isOutage ? OutageError : CommandError)(`${host}:${port}: ${messageOf(error)}`);
  }
}

export const returner: Returner = {
  section: 'highstate',
  writeResult: async (result, setting, host) => {
    const { report, failed, changed } = reportOf(result);
    const isWanted = (name: string, fallback: boolean): boolean => truthy(setting(`report_${name}`) ?? fallback);
    if (
      !(
        isWanted('everything', false) ||
        (changed && isWanted('changes', true)) ||
        (failed && isWanted('failures', true))
      )
    )
      return;
    const outcome = failed ? 'failure' : 'success';
    const fun = textSetting(setting, `${outcome}_function`);
    if (fun && host.call) report.unshift(dict({ extra: [new Dict([[fun, sortedRows(await host.call(fun))]])] }));
    const format = choiceSetting(setting, 'report_format', ['yaml', 'json', 'html']) ?? 'yaml';
    const text =
      format === 'html'
        ? `<html>\n<head><meta charset="utf-8"></head>\n<body>\n${html(report)}\n</body>\n</html>\n`
        : format === 'json'
          ? jsonLine(report)
          : dumpYaml(report, { flowStyle: false });
    if (choiceSetting(setting, 'report_delivery', ['file', 'smtp']) === 'smtp') {
      const subject = textSetting(setting, `smtp_${outcome}_subject`) ?? `Installation ${outcome}`;
      return mail(withGrains(subject, host), format === 'html' ? { html: text } : { text }, setting);
    }
    const path = withGrains(textSetting(setting, 'file_output') ?? '/tmp/test.rpt', host);
    // A dead mount must stop this call, and not the daemon's thread, on which writeAtomic looks at the folder.
    await access(dirname(path));
    // The file is replaced and not opened, as anyone could have put a link at the default path.
    await writeAtomic(path, text, { mode: 0o640 });
  },
};
