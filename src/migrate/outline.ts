import { EVENT_ID, type Event, SCALAR_STYLE } from 'js-yaml';
import { offsetOf, readEvents } from '../languages/yaml/events.js';
import { YamlFault } from '../languages/yaml/fault.js';
import { readPlainScalar } from '../value/plain-scalar.js';
import type { Value } from '../value/value.js';
import { COMPUTED, type SketchLine } from './sketch.js';

export interface Scalar {
  readonly text: string;
  /** A plain scalar is unquoted, so that YAML decides its type. */
  readonly plain: boolean;
}

/** A mapping's entry or, with no key, a list's item or a lone value. A mapping in a list gives its entries directly. */
export interface OutlineEntry {
  readonly key?: Scalar | undefined;
  value?: Scalar | undefined;
  readonly children: OutlineEntry[];
  /** The further lines of a scalar, as they are written. */
  readonly lines: string[];
  readonly offset: number;
}

const LEAD = /^ *(?:-(?:[ \t]+|$))*/;
const QUOTED = /^(?:"((?:[^"\\]|\\.)*)"|'((?:[^']|'')*)')/;
const KEY = /^("(?:[^"\\]|\\.)*"|'(?:[^']|'')*'|[^\s"'[{#](?:(?! #).)*?) *:(?:[ \t]+|$)/;
const LONGEST_LINE = 2000;
const LONGEST_FLOW = 5000;

/** A value is not known if a template or a slot computes any of it. */
export function knownValue(scalar: Scalar | undefined): Value | undefined {
  if (!scalar || scalar.text.includes(COMPUTED) || scalar.text.startsWith('__slot__:')) return undefined;
  return scalar.plain ? readPlainScalar(scalar.text) : scalar.text;
}

export function childNamed(entry: OutlineEntry, name: string): OutlineEntry | undefined {
  return entry.children.find(({ key }) => key?.text === name);
}

/** The structure of a sketch, by its indentation. A YAML parser would refuse most: they repeat keys and have holes. */
export function outline(lines: readonly SketchLine[]): OutlineEntry[] {
  const root: OutlineEntry = { children: [], lines: [], offset: 0 };
  const open: { column: number; entry: OutlineEntry }[] = [];
  for (let at = 0; at < lines.length; at++) {
    const { text, offset } = lines[at] ?? { text: '', offset: 0 };
    if (/^[\s\ue000]*(?:#|$)|^---/.test(text)) continue;
    const column = LEAD.exec(text)?.[0].length ?? 0;
    while ((open.at(-1)?.column ?? -1) >= column) open.pop();
    const parent = open.at(-1)?.entry ?? root;
    if (parent.value) {
      parent.lines.push(text.trim());
      // The scalar goes on, so its first line does not show its type.
      if (parent.value.plain) parent.value = { text: `${parent.value.text} ${COMPUTED}`, plain: false };
      continue;
    }
    const [keyed = '', key] = KEY.exec(text.slice(column, LONGEST_LINE)) ?? [];
    const rest = text.slice(column + keyed.length).replace(/^&[\w-]+\s*/, '');
    const entry: OutlineEntry = { key: key === undefined ? undefined : scalarOf(key), children: [], lines: [], offset };
    const isFlow = /^[[{]/.test(rest);
    if (isFlow) at += readFlow(rest, lines, at, key === undefined ? parent : entry);
    else entry.value = scalarOf(rest);
    if (key === undefined && !entry.value) continue;
    parent.children.push(entry);
    // The text of `- |` may stand directly under the bar.
    open.push({ column: key === undefined && /^[|>]/.test(rest) ? text.search(/\S/) : column, entry });
  }
  return root.children;
}

function scalarOf(written: string): Scalar | undefined {
  const quoted = QUOTED.exec(written.slice(0, LONGEST_LINE));
  if (quoted) return { text: quoted[1] ?? quoted[2] ?? '', plain: false };
  if (/^["'|>*!]/.test(written)) return { text: COMPUTED, plain: false };
  const text = written.replace(/(?:^|\s)#.*/, '').trim();
  return text === '' ? undefined : { text, plain: true };
}

/** Adds what is between brackets to `into`, and gives the number of further lines that it took. */
function readFlow(first: string, lines: readonly SketchLine[], start: number, into: OutlineEntry): number {
  const taken = [first];
  let depth = bracketsOpened(first);
  while (depth > 0 && taken.length < LONGEST_FLOW && start + taken.length < lines.length) {
    const text = lines[start + taken.length]?.text ?? '';
    taken.push(text);
    depth += bracketsOpened(text);
  }
  const text = taken.join('\n');
  const placeOf = (offset = 0): number => lines[start + text.slice(0, offset).split('\n').length - 1]?.offset ?? 0;
  try {
    readNode(readEvents(text).slice(1).reverse(), into, { text, placeOf });
  } catch (error) {
    if (!(error instanceof YamlFault)) throw error;
    if (into.key) into.value = { text: COMPUTED, plain: false };
  }
  return depth > 0 ? 0 : taken.length - 1;
}

function bracketsOpened(text: string): number {
  const bare = text.replace(/"[^"]*"|'[^']*'|\s#.*/g, '');
  return bare.split(/[[{]/).length - bare.split(/[\]}]/).length;
}

interface Flow {
  readonly text: string;
  readonly placeOf: (offset: number | undefined) => number;
}

/** Takes one node's events from the end of `pending`. A collection's contents go to `into`, and a scalar is returned. */
function readNode(pending: Event[], into: OutlineEntry, flow: Flow): Scalar | undefined {
  const event = pending.pop();
  if (event?.type === EVENT_ID.SCALAR) {
    const plain = event.style === SCALAR_STYLE.PLAIN && event.tagStart < 0;
    return { text: flow.text.slice(event.valueStart, event.valueEnd), plain };
  }
  if (event?.type !== EVENT_ID.MAPPING && event?.type !== EVENT_ID.SEQUENCE) return undefined;
  while (pending.length > 0 && pending.at(-1)?.type !== EVENT_ID.POP) {
    const offset = flow.placeOf(offsetOf(pending.at(-1)));
    const first = readNode(pending, into, flow);
    const entry: OutlineEntry = {
      key: event.type === EVENT_ID.MAPPING ? first : undefined,
      children: [],
      lines: [],
      offset,
    };
    entry.value = event.type === EVENT_ID.MAPPING ? readNode(pending, entry, flow) : first;
    if (first) into.children.push(entry);
  }
  pending.pop();
  return undefined;
}
