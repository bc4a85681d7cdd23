import { ValueError } from '../../../core/errors.js';
import { capitalize } from '../../../value/strings.js';
import { Dict, Tuple, truthy, type Value } from '../../../value/value.js';
import { fillDict, fromkeys } from '../python/collection-methods.js';
import { expectInteger } from '../python/expect.js';
import { Range } from '../python/sequences.js';
import { checkItemCount } from '../runtime/limits.js';
import { type NativeTable, pure } from '../runtime/native.js';
import { JinjaNamespace, Markup, NativeFunction, TemplateObject } from '../runtime/objects.js';
import type { TemplateRun } from '../runtime/run.js';

export function jinjaGlobals(): Map<string, Value> {
  return new Map(
    Object.entries(GLOBALS).map(([name, body]) => [
      name,
      new NativeFunction(name, body, name === 'dict' ? { fromkeys } : {}),
    ]),
  );
}

const GLOBALS: NativeTable<TemplateRun> = {
  dict: (_, args, kwargs) => fillDict(new Dict(), args, kwargs),
  cycler: (_, items) => new Cycler(items),
  joiner: pure('sep?', (separator = ', ') => {
    let calls = 0;
    return new NativeFunction(
      'joiner',
      pure('', () => (calls++ === 0 ? '' : separator)),
    );
  }),
  lipsum: pure('n? html? min? max?', (count = 5, html = true, fewest = 20, most = 100) => {
    const paragraphs = filler(expectInteger(count), expectInteger(fewest), expectInteger(most));
    return truthy(html) ? new Markup(paragraphs.map((text) => `<p>${text}</p>`).join('\n')) : paragraphs.join('\n\n');
  }),
  namespace: (_, args, kwargs) => new JinjaNamespace(fillDict(new Dict(), args, kwargs)),
  range: pure('start stop? step?', (start, stop?: Value, step = 1) =>
    stop === undefined
      ? new Range(0, expectInteger(start), 1)
      : new Range(expectInteger(start), expectInteger(stop), expectInteger(step)),
  ),
};

class Cycler extends TemplateObject {
  readonly typeName = 'Cycler';
  #at = 0;

  constructor(private readonly items: readonly Value[]) {
    super();
    if (items.length === 0) throw new ValueError('at least one item has to be provided');
  }

  override attribute(name: string): Value | undefined {
    if (name === 'current') return this.items[this.#at];
    if (name === 'pos') return this.#at;
    if (name === 'items') return new Tuple(this.items);
    if (name === 'next')
      return new NativeFunction(name, () => this.#moveTo(this.#at + 1, this.items[this.#at] ?? null));
    return name === 'reset' ? new NativeFunction(name, () => this.#moveTo(0, null)) : undefined;
  }

  #moveTo(at: number, answer: Value): Value {
    this.#at = at % this.items.length;
    return answer;
  }
}

const FILLER = 'lorem ipsum dolor sit amet consectetur adipiscing elit sed do eiusmod tempor incididunt ut labore';

function filler(count: number, fewest: number, most: number): string[] {
  checkItemCount(Math.max(count, 1) * Math.max(fewest, most, 1));
  const words = FILLER.split(' ');
  const below = (limit: number): number => Math.floor(Math.random() * limit);
  return Array.from({ length: count }, () => {
    const chosen = Array.from({ length: fewest + below(most - fewest) }, () => words[below(words.length)]);
    return `${capitalize(chosen.join(' '))}.`;
  });
}
