/**
 * Runs a translated pattern where V8 cannot. V8 has a fixed 64 MiB for the places that it may go back to, which a
 * repeated group such as `(.|\n)*` fills in a few million characters, and it will not compile a very long pattern.
 * Nor has it conditional groups.
 * This matcher is slower and gives the same answers. V8 still tests each character for it.
 */

export const MOST_BACKTRACKING_MIB = 1024;

/** V8 reads this many characters of a run at a time. */
const RUN_CHUNK = 4096;

/** The forms that `translateRegex` writes. */
const TOKEN = /\(\?(?:<?[=!]|:|<\w+>)|\\[kK]<\w+>|\[(?:[^\\\]]|\\.)*\]|\\u\{\w+\}|\\?./suy;
const REPEAT = /(?:([*+?])|\{(\d+)(,?)(\d*)\})(\??)/y;

interface Repeat {
  readonly least: number;
  readonly most: number;
  readonly lazy: boolean;
}

interface Lookaround {
  readonly behind: boolean;
  readonly negated: boolean;
}

type Shape =
  | { readonly kind: 'native' }
  | { readonly kind: 'sequence' | 'alternatives'; readonly parts: readonly Part[] }
  | { readonly kind: 'capture'; readonly name: string; readonly body: Part }
  | { readonly kind: 'reference' | 'condition'; readonly name: string }
  | ({ readonly kind: 'lookaround'; readonly body: Part } & Lookaround)
  | ({ readonly kind: 'repeat'; readonly body: Part } & Repeat);

/** `width` is how many characters the part always takes, or NaN if that varies or depends on a group. */
type Part = Shape & { readonly source: string; readonly width: number };

class Parser {
  #at = 0;

  constructor(private readonly source: string) {}

  alternatives(): Part {
    const start = this.#at;
    const first = this.#sequence();
    const parts = [first];
    while (this.#read(/\|/y)) parts.push(this.#sequence());
    const width = parts.every((part) => part.width === first.width) ? first.width : Number.NaN;
    return this.#part({ kind: 'alternatives', parts }, start, width);
  }

  #sequence(): Part {
    const start = this.#at;
    const parts: Part[] = [];
    while (!'|)'.includes(this.source[this.#at] ?? ')')) parts.push(this.#repeated());
    const width = parts.reduce((sum, part) => sum + part.width, 0);
    return this.#part({ kind: 'sequence', parts }, start, width);
  }

  #repeated(): Part {
    const start = this.#at;
    const body = this.#atom();
    const [written, sign, from, comma, to, lazy] = this.#read(REPEAT) ?? [];
    if (written === undefined) return body;
    const least = Number(from ?? sign === '+');
    const most = sign === '?' ? 1 : Number((comma === '' ? from : to) || Number.POSITIVE_INFINITY);
    const width = least === most ? least * body.width : Number.NaN;
    return this.#part({ kind: 'repeat', body, least, most, lazy: lazy === '?' }, start, width);
  }

  #atom(): Part {
    const start = this.#at;
    const token = this.#read(TOKEN)?.[0] ?? '';
    const name = token.slice(3, -1);
    if (token.startsWith('\\k')) return this.#part({ kind: 'reference', name }, start, Number.NaN);
    if (token.startsWith('\\K')) return this.#part({ kind: 'condition', name }, start, Number.NaN);
    if (!token.startsWith('(')) return this.#part({ kind: 'native' }, start, '^$'.includes(token) ? 0 : 1);
    const body = this.alternatives();
    this.#at++;
    if (token === '(?:') return body;
    if (token.endsWith('>')) return this.#part({ kind: 'capture', name, body }, start, body.width);
    const width = /\\k/i.test(body.source) ? Number.NaN : 0;
    return this.#part(
      { kind: 'lookaround', behind: token.includes('<'), negated: token.endsWith('!'), body },
      start,
      width,
    );
  }

  #part(shape: Shape, start: number, width: number): Part {
    return { ...shape, source: this.source.slice(start, this.#at), width };
  }

  #read(token: RegExp): RegExpExecArray | null {
    token.lastIndex = this.#at;
    const found = token.exec(this.source);
    if (found) this.#at = token.lastIndex;
    return found;
  }
}

/** An instruction gives the number of the next one, or FAILED or MATCHED. */
type Instruction = () => number;
const [FAILED, MATCHED, UNSET] = [-1, 0, -1];

/** What a sticky RegExp offers. Too many places to go back to are a RangeError, as they are in V8. */
export class Backtracker {
  lastIndex = 0;
  readonly #program: Instruction[] = [() => MATCHED];
  readonly #entry: number;
  readonly #natives = new Map<string, RegExp>();
  /** The register of each group's start. The next one holds its end. */
  readonly #groups = new Map<string, number>();
  readonly #registers: number[] = [];
  /** Pairs: an instruction and a position to go back to, or a register's complement and its earlier value. */
  #stack = new Int32Array(0);
  #depth = 0;
  #text = '';
  #at = 0;

  constructor(
    source: string,
    private readonly flags: string,
  ) {
    this.#entry = this.#compile(new Parser(source).alternatives(), MATCHED);
  }

  exec(text: string): { readonly groups: Record<string, string | undefined> } | null {
    [this.#text, this.#at, this.#depth] = [text, this.lastIndex, 0];
    this.#registers.fill(UNSET);
    if (!this.#matches(this.#entry)) return null;
    this.lastIndex = this.#at;
    return { groups: Object.fromEntries(Array.from(this.#groups, ([name, group]) => [name, this.#captured(group)])) };
  }

  #matches(entry: number): boolean {
    const floor = this.#depth;
    for (let next = entry; next !== MATCHED; ) {
      if (next !== FAILED) next = this.#program[next]?.() ?? FAILED;
      else if (this.#depth === floor) return false;
      else {
        const value = this.#stack[--this.#depth] ?? 0;
        const target = this.#stack[--this.#depth] ?? 0;
        if (target < 0) this.#registers[~target] = value;
        else [next, this.#at] = [target, value];
      }
    }
    return true;
  }

  /** Gives the first instruction of a part that is followed by `next`. */
  #compile(part: Part, next: number): number {
    switch (part.kind) {
      case 'native':
        return this.#test(part.source, next);
      case 'sequence':
        return part.parts.reduceRight((rest, item) => this.#compile(item, rest), next);
      case 'alternatives':
        return part.parts
          .map((branch) => this.#compile(branch, next))
          .reduceRight((others, branch) => this.#choice(branch, others));
      case 'capture': {
        const group = this.#group(part.name);
        return this.#mark(group, this.#compile(part.body, this.#mark(group + 1, next)));
      }
      case 'reference':
        return this.#reference(this.#group(part.name), next);
      case 'condition': {
        const end = this.#group(part.name) + 1;
        return this.#add(() => (this.#registers[end] === UNSET ? FAILED : next));
      }
      case 'lookaround':
        return this.#lookaround(part.body, part, next);
      case 'repeat':
        return part.body.width === 1 && part.most === Number.POSITIVE_INFINITY
          ? this.#run(part.body, part, next)
          : this.#loop(part.body, part, next);
    }
  }

  #reference(group: number, next: number): number {
    const fold = (text: string): string => (this.flags.includes('i') ? text.toLowerCase() : text);
    return this.#add(() => {
      const wanted = this.#captured(group) ?? '';
      const found = this.#text.slice(this.#at, this.#at + wanted.length);
      this.#at += wanted.length;
      return fold(found) === fold(wanted) ? next : FAILED;
    });
  }

  #lookaround(part: Part, { behind, negated }: Lookaround, next: number): number {
    const body = behind ? this.#endingHere(part) : this.#compile(part, MATCHED);
    return this.#add(() => {
      const [at, depth, before] = [this.#at, this.#depth, this.#registers.slice()];
      const matched = this.#matches(body);
      // Nothing goes back into a lookaround, but going back past it must undo what it captured.
      [this.#at, this.#depth] = [at, depth];
      for (const [register, value] of before.entries()) {
        if (this.#registers[register] !== value) this.#push(~register, value);
      }
      return matched === negated ? FAILED : next;
    });
  }

  /** Tries the part from each earlier place, as far back as it can reach. */
  #endingHere(part: Part): number {
    const end = this.#register();
    const body = this.#compile(
      part,
      this.#add(() => (this.#at === this.#registers[end] ? MATCHED : FAILED)),
    );
    const earlier: number = this.#add(() => {
      if (this.#at === 0 || (this.#registers[end] ?? 0) - this.#at >= 2 * part.width) return FAILED;
      this.#stepBack();
      return this.#prefer(body, earlier);
    });
    return this.#mark(end, this.#choice(body, earlier));
  }

  /** A repeat of one character takes no room for each turn, and only its last turns can leave a group set. */
  #run(body: Part, { least, lazy }: Repeat, next: number): number {
    const turns = Math.max(least, 1);
    const last = this.#loop(body, { least: turns, most: turns, lazy }, next);
    const run = lazy ? this.#shortestRun(body.source, last) : this.#longestRun(body.source, last);
    if (least > 0) return run;
    return lazy ? this.#choice(next, run) : this.#choice(run, next);
  }

  #shortestRun(character: string, next: number): number {
    const one = this.#native(character);
    const longer: number = this.#add(() => (this.#takes(one) ? this.#prefer(next, longer) : FAILED));
    return this.#choice(next, longer);
  }

  #longestRun(character: string, next: number): number {
    const [chunk, start] = [this.#native(`(?:${character}){1,${RUN_CHUNK}}`), this.#register()];
    const shorter: number = this.#add(() => {
      if (this.#at === this.#registers[start]) return FAILED;
      this.#stepBack();
      return this.#prefer(next, shorter);
    });
    return this.#add(() => {
      this.#set(start, this.#at);
      while (this.#takes(chunk));
      return this.#prefer(next, shorter);
    });
  }

  /** As in JavaScript, each turn starts with its groups unset, and a turn that is not required must take something. */
  #loop(body: Part, { least, most, lazy }: Repeat, next: number): number {
    const [turns, start] = [this.#register(), this.#register()];
    const groupEnds = Array.from(body.source.matchAll(/\(\?<(\w+)>/g), ([, name = '']) => this.#group(name) + 1);
    const done = (): number => this.#registers[turns] ?? 0;
    const decide = (): number => {
      if (done() < least) return turn;
      if (done() >= most) return next;
      return lazy ? this.#prefer(next, turn) : this.#prefer(turn, next);
    };
    const endTurn = this.#add(() => {
      if (done() >= least && this.#at === this.#registers[start]) return FAILED;
      if (done() < least || Number.isFinite(most)) this.#set(turns, done() + 1);
      return decide();
    });
    const first = this.#compile(body, endTurn);
    const turn = this.#add(() => {
      for (const end of groupEnds) this.#set(end, UNSET);
      this.#set(start, this.#at);
      return first;
    });
    return this.#add(() => {
      this.#set(turns, 0);
      return decide();
    });
  }

  #test(source: string, next: number): number {
    const native = this.#native(source);
    return this.#add(() => (this.#takes(native) ? next : FAILED));
  }

  #choice(first: number, second: number): number {
    return this.#add(() => this.#prefer(first, second));
  }

  #mark(register: number, next: number): number {
    return this.#add(() => {
      this.#set(register, this.#at);
      return next;
    });
  }

  #add(instruction: Instruction): number {
    return this.#program.push(instruction) - 1;
  }

  #register(): number {
    return this.#registers.push(UNSET) - 1;
  }

  #group(name: string): number {
    const group = this.#groups.get(name) ?? this.#registers.push(UNSET, UNSET) - 2;
    this.#groups.set(name, group);
    return group;
  }

  #native(source: string): RegExp {
    const native = this.#natives.get(source) ?? new RegExp(source, this.flags);
    this.#natives.set(source, native);
    return native;
  }

  #captured(group: number): string | undefined {
    const end = this.#registers[group + 1];
    return end === UNSET ? undefined : this.#text.slice(this.#registers[group], end);
  }

  #takes(native: RegExp): boolean {
    native.lastIndex = this.#at;
    if (!native.test(this.#text)) return false;
    this.#at = native.lastIndex;
    return true;
  }

  #stepBack(): void {
    this.#at -= (this.#text.codePointAt(this.#at - 2) ?? 0) > 0xffff ? 2 : 1;
  }

  #prefer(first: number, second: number): number {
    this.#push(second, this.#at);
    return first;
  }

  #set(register: number, value: number): void {
    this.#push(~register, this.#registers[register] ?? UNSET);
    this.#registers[register] = value;
  }

  #push(target: number, value: number): void {
    if (this.#depth === this.#stack.length) {
      if (this.#stack.byteLength >= MOST_BACKTRACKING_MIB * 2 ** 20) throw new RangeError('The stack is full');
      const larger = new Int32Array(Math.max(1024, 2 * this.#depth));
      larger.set(this.#stack);
      this.#stack = larger;
    }
    this.#stack[this.#depth++] = target;
    this.#stack[this.#depth++] = value;
  }
}
