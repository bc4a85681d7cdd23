import { tmpdir } from 'node:os';
import { compareText } from '../../src/value/compare.js';
import { dumpJson, parseJson } from '../../src/value/json.js';
import { str } from '../../src/value/repr.js';
import { Dict, dict, typeName, type Value } from '../../src/value/value.js';
import { splitDocuments } from './fleet.js';

/** How one step's output is compared with the recording. `test/fixtures/cases/README.md` describes the fields. */
export interface Comparison {
  out: 'json' | 'text';
  ordered?: boolean;
  sorted?: boolean;
  words?: string[];
  comments?: Record<string, string[]>;
  mask?: string[];
  types?: string[];
}

export const JID = /(?<!\d)20\d{18}(?!\d)/g;

const CHANGING_FIELDS = new Map([
  ['pid', '@PID@'],
  ['duration', '@DURATION@'],
  ['start_time', '@TIME@'],
  ['StartTime', '@TIME@'],
]);

/** Replaces what differs from run to run with the recordings' stand-ins. */
export function withStandIns(text: string) {
  return text
    .replace(JID, '@JID@')
    .replace(new RegExp(`${tmpdir()}/(__salt\\.tmp\\.|tmp)[\\w.-]+`, 'g'), '@TEMP@')
    .replace(/(?<=Started: )[\d:]{8}(\.\d+)?/g, '@TIME@')
    .replace(/(?<=Duration:|Total run time:) +[\d.]+ m?s/g, ' @DURATION@')
    .replace(/(\bpid:\s+)\d+/g, '$1@PID@')
    .replace(/(?<=owned by )[\w.-]+:[\w.-]+/g, '@OWNER@');
}

/** A step's output in the form that its recording has. Values keep `1` and `1.0` apart. */
export function comparable(how: Comparison, status: number | null, printed: string, stderr: string): Dict {
  const stdout = (how.mask ?? []).reduce((text, pattern) => text.replace(new RegExp(pattern, 'g'), '0'), printed);
  if (how.words) return dict({ exit: status, words_missing: missing(how.words, stdout + stderr) });
  const data = how.out === 'json' ? readDocuments(stdout) : undefined;
  if (data !== undefined) return dict({ exit: status, json: steady(data, how) });
  const lines = stdout.split('\n');
  return dict({ exit: status, lines: how.sorted ? lines.sort(compareText) : lines });
}

function missing(words: string[], text: string) {
  return words.filter((word) => !text.toLowerCase().includes(word.toLowerCase()));
}

function readDocuments(stdout: string): Value | undefined {
  try {
    const documents = splitDocuments(stdout).map((text) => parseJson(text));
    return documents.length === 1 ? documents[0] : new Dict(documents.flatMap((document) => [...(document as Dict)]));
  } catch {
    return undefined;
  }
}

function steady(value: Value, how: Comparison): Value {
  if (Array.isArray(value)) {
    const items = value.map((item) => steady(item, how));
    return how.sorted ? items.sort((a, b) => compareText(dumpJson(a), dumpJson(b))) : items;
  }
  if (!(value instanceof Dict)) return value;
  const entries = Array.from(value, ([key, item]) => [str(key), item] as const);
  const isRun =
    value.size > 0 &&
    entries.every(([key, item]) => key.includes('_|-') && item instanceof Dict && item.has('__run_num__'));
  if (isRun) return stateList(entries as [string, Dict][], how);
  if (!how.ordered) entries.sort(([a], [b]) => compareText(a, b));
  return new Dict(
    entries.map(([key, item]) => [
      key,
      CHANGING_FIELDS.get(key) ?? (how.types?.includes(key) ? typesIn(item) : steady(item, how)),
    ]),
  );
}

/** The keys and the types, without the values. */
function typesIn(value: Value): Value {
  if (Array.isArray(value)) return [...new Set(value.map((item) => dumpJson(typesIn(item))))].sort();
  if (!(value instanceof Dict)) return `@${typeName(value)}@`;
  const entries = Array.from(value, ([key, item]) => [str(key), typesIn(item)] as const);
  return new Dict(entries.sort(([a], [b]) => compareText(a, b)));
}

function stateList(states: [string, Dict][], how: Comparison) {
  return states
    .sort(([, a], [, b]) => Number(a.get('__run_num__')) - Number(b.get('__run_num__')))
    .map(([key, state]) => {
      const [words, comment] = [how.comments?.[key.split('_|-')[1]], state.get('comment') ?? null];
      const said = words ? { words_missing: missing(words, str(comment)) } : { comment };
      return dict({
        key,
        result: state.get('result') ?? null,
        changes: steady(state.get('changes') ?? null, how),
        ...said,
      });
    });
}
