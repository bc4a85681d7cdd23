import type { SourcePlace } from '../../core/source-error.js';
import { nearestName } from '../../core/suggest.js';
import { equal } from '../../value/compare.js';
import { traverse } from '../../value/lookup.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { leavesOf, type Setting, valueAt } from './history.js';

const MOST_LISTED = 1000;
const CHANGED_IN_PLACE = 'A template changed the pillar itself, as with `pillar.update`. Which one did is not known.';

/** A setting that bears on the key. `inner` leads to the part of its list that was asked for. */
interface Finding {
  readonly setting: Setting;
  readonly inner: readonly Value[];
}

/** Says which settings made one key of a compiled pillar what it is. */
export class Explanation {
  readonly #parts: readonly string[];

  constructor(
    private readonly pillar: Dict,
    private readonly settings: readonly Setting[],
    private readonly key: string,
    private readonly delimiter: string,
  ) {
    this.#parts = key.split(delimiter);
  }

  async toDict(caveats: readonly string[]): Promise<Dict> {
    const value = traverse(this.pillar, this.key, this.delimiter);
    const findings = this.settings.flatMap((setting) => this.#findingIn(setting) ?? []);
    const standing = new Map<string, number>();
    for (const { setting } of findings) {
      if (!setting.lostTo) standing.set(this.#name(setting.keys), (standing.get(this.#name(setting.keys)) ?? 0) + 1);
    }
    const sources: Dict[] = [];
    for (const finding of findings.slice(0, MOST_LISTED))
      sources.push(await this.#describe(finding, standing.get(this.#name(finding.setting.keys)) ?? 0));
    const notes = [
      ...caveats,
      value === undefined && this.#whyAbsent(findings),
      value !== undefined && !this.#isAccountedFor(value, findings, standing) && CHANGED_IN_PLACE,
      findings.length > MOST_LISTED &&
        `${findings.length - MOST_LISTED} more are left out. Ask for a key further down.`,
    ];
    return dict({ key: this.key, value, sources, notes: notes.filter((note) => note !== false) });
  }

  #findingIn(setting: Setting): Finding | undefined {
    const { keys, value, lostTo } = setting;
    const isOnPath = (key: Value, at: number): boolean =>
      at >= this.#parts.length || traverse(new Dict([[key, true]]), this.#parts.slice(at, at + 1)) === true;
    if (!keys.every(isOnPath)) return undefined;
    const [step, ...further] = this.#parts.slice(keys.length);
    if (step === undefined) return { setting, inner: [] };
    if (!Array.isArray(value)) return value instanceof Dict ? undefined : { setting, inner: [] };
    // Lists may have been joined, so the item is sought by its value and not by its place.
    const whole = lostTo ? value : valueAt(this.pillar, keys);
    const found = Array.isArray(whole) ? itemAt(whole, step) : undefined;
    if (!found) return { setting, inner: [] };
    const index = equal(value[found.index] ?? null, found.item)
      ? found.index
      : value.findIndex((item) => equal(item, found.item));
    return index === -1 ? undefined : { setting, inner: [index, ...found.keys, ...further] };
  }

  /** `standing` counts the settings of this key that were not overridden. */
  async #describe({ setting, inner }: Finding, standing: number): Promise<Dict> {
    const { keys, value, lostTo, file } = setting;
    const isShared = standing > 1 || (value instanceof Dict && !equal(value, valueAt(this.pillar, keys) ?? null));
    const { source, note, via } = await whereIs(setting, [...keys, ...inner]);
    return dict({
      key: inner.length > 0 ? this.key : this.#name(keys),
      source,
      saltenv: file?.saltenv,
      value: traverse(value, [...inner]),
      outcome: lostTo ? 'overridden' : isShared ? 'merged' : 'won',
      by: lostTo && (await replacementOf(lostTo)),
      via,
      note,
    });
  }

  #isAccountedFor(value: Value, findings: readonly Finding[], standing: ReadonlyMap<string, number>): boolean {
    const isAltered = ({ setting: { keys, value: given, lostTo } }: Finding): boolean =>
      !lostTo &&
      !(given instanceof Dict || Array.isArray(given)) &&
      str(given) !== str(valueAt(this.pillar, keys) ?? null);
    const isInList = findings.some(({ inner }) => inner.length > 0);
    const wanted = value instanceof Dict && !isInList ? [...leavesOf(value)].length : 1;
    return standing.size >= wanted && !findings.some(isAltered);
  }

  #whyAbsent(findings: readonly Finding[]): string {
    const above = findings.findLast(({ setting }) => !setting.lostTo && setting.keys.length < this.#parts.length);
    if (above)
      return `'${this.#name(above.setting.keys)}' is not a mapping, and holds no '${this.#parts[above.setting.keys.length]}'.`;
    if (findings.some(({ setting }) => setting.keys.length >= this.#parts.length))
      return `'${this.key}' was set, but a later source replaced what held it.`;
    const known = new Set<string>();
    for (const { keys } of leavesOf(this.pillar))
      for (const at of keys.keys()) known.add(this.#name(keys.slice(0, at + 1)));
    const last = this.#parts.at(-1);
    const nearest =
      nearestName(this.key, known) ?? [...known].find((name) => name.split(this.delimiter).at(-1) === last);
    return `Nothing sets '${this.key}' for this minion.${nearest === undefined ? '' : ` Did you mean '${nearest}'?`}`;
  }

  #name(keys: readonly Value[]): string {
    return keys.map(str).join(this.delimiter);
  }
}

/** The item of a list that `traverse` takes for this step: the first mapping with that key, or else the one at that index. */
function itemAt(list: readonly Value[], step: string): { index: number; item: Value; keys: Value[] } | undefined {
  const wanted = /^\s*[-+]?\d+\s*$/.test(step) ? Number(step) : step;
  const holder = list.findIndex((item) => item instanceof Dict && item.has(wanted));
  const index = holder !== -1 || typeof wanted === 'string' ? holder : wanted < 0 ? list.length + wanted : wanted;
  const item = list[index];
  return item === undefined ? undefined : { index, item, keys: holder === -1 ? [] : [wanted] };
}

/** Where the later layer sets the same key or, failing that, the nearest key above it. */
async function replacementOf({ layer, keys }: NonNullable<Setting['lostTo']>): Promise<string | undefined> {
  let best: { setting: Setting; shared: number } | undefined;
  for (const setting of layer) {
    const differing = keys.findIndex((key, at) => at >= setting.keys.length || !equal(key, setting.keys[at] ?? null));
    const shared = differing === -1 ? keys.length : differing;
    if (!setting.lostTo && shared > (best?.shared ?? 0)) best = { setting, shared };
  }
  return best && (await whereIs(best.setting, keys.slice(0, best.shared))).source;
}

async function whereIs(
  { source, file, nesting }: Setting,
  keys: readonly Value[],
): Promise<{ source: string; note?: string; via?: string[] }> {
  if (!file) return { source: source.name };
  const shown = async (path: string, line?: number): Promise<string> => {
    const { file: name = path, within } = (await source.find?.(file.saltenv, path)) ?? {};
    return `${name}${line === undefined ? '' : `:${line}`}${within === undefined ? '' : ` in ${within}`}`;
  };
  const lineOf = ({ file: url, line }: SourcePlace): Promise<string> =>
    shown(url.replace(/^pillar:\/\/|\?saltenv=[^?]*$/g, ''), line);
  const own = keys.slice(nesting);
  const [place, parent, wantedAt] = [file.locate(own), file.locate(own.slice(0, -1)), file.wantedAt()];
  const via = await Promise.all([...(place?.chain ?? []), ...(wantedAt ? [wantedAt] : [])].map(lineOf));
  if (!place)
    return {
      source: await shown(file.path),
      via,
      note: own.length > 0 ? 'Its renderer gives no line numbers.' : undefined,
    };
  const isParents = parent?.line === place.line && parent.column === place.column && typeof own.at(-2) !== 'number';
  const note = place.computed
    ? 'An expression on this line prints the key. The data may be written elsewhere.'
    : isParents
      ? 'This is the line of a key above it, as its own is not known.'
      : undefined;
  return { source: await lineOf(place), via, note };
}
