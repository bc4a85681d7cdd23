import type { Value } from '../../value/value.js';
import { Emitter } from './emitter.js';
import { type CollectionNode, type RepresentOptions, represent, type ScalarNode, type YamlNode } from './represent.js';
import { chooseStyle, hasLineBreak, type ScalarStyle } from './scalar-style.js';

/** PyYAML's arguments, with the defaults of Salt's `safe_dump`. */
export interface DumpOptions extends RepresentOptions {
  /** Whether collections get brackets. With null, the default, those that hold only scalars do. */
  readonly flowStyle?: boolean | null;
  /** The spaces for each level, from 2, the default, to 9. */
  readonly indent?: number | null;
  /** The column after which lines fold: 80 unless set, and never if negative. */
  readonly width?: number | null;
  /** False escapes everything outside ASCII. */
  readonly allowUnicode?: boolean;
  /** PyYAML's `default_style`, for every scalar. */
  readonly scalarStyle?: ScalarStyle | null;
  /** Whether the document begins with `---`. */
  readonly explicitStart?: boolean;
  /** Whether the document ends with `...`. */
  readonly explicitEnd?: boolean;
}

const LONGEST_SIMPLE_KEY = 128;
const BINARY_TAG = '!!binary';

/** Writes YAML exactly as Salt does through libyaml, ending in a newline. */
export function dumpYaml(value: Value, options: DumpOptions = {}): string {
  return new Dumper(options).document(represent(value, options));
}

/** Where a node stands. */
interface NodeContext {
  /** The indentation of the collection that holds the node. The root has none. */
  readonly margin: number | undefined;
  readonly inFlow: boolean;
  readonly role: 'item' | 'entry' | 'simple-key';
}

class Dumper {
  readonly #emitter: Emitter;
  readonly #indent: number;
  readonly #allowUnicode: boolean;
  readonly #anchored = new Set<YamlNode>();

  constructor(private readonly options: DumpOptions) {
    const [indent, width] = [options.indent ?? 0, options.width ?? 0];
    this.#indent = indent >= 2 && indent <= 9 ? indent : 2;
    this.#allowUnicode = options.allowUnicode ?? true;
    const usableWidth = width > this.#indent * 2 ? width : 80;
    this.#emitter = new Emitter({
      indent: this.#indent,
      width: width < 0 ? Number.POSITIVE_INFINITY : usableWidth,
      allowUnicode: this.#allowUnicode,
    });
  }

  document(root: YamlNode): string {
    if (this.options.explicitStart) this.#emitter.word('---');
    this.#node(root, { margin: undefined, inFlow: false, role: 'item' });
    return this.#emitter.finish(this.options.explicitEnd ?? false);
  }

  #node(node: YamlNode, context: NodeContext): void {
    if ('text' in node) this.#scalar(node, context);
    else if (this.#anchored.has(node)) this.#emitter.word(`*${node.anchor}`);
    else {
      if (node.anchor) {
        this.#anchored.add(node);
        this.#emitter.word(`&${node.anchor}`);
      }
      if (node.kind === 'set') this.#emitter.word('!!set');
      if (context.inFlow || this.#wantsFlow(node)) this.#flow(node, (context.margin ?? 0) + this.#indent);
      else if (node.kind === 'list') this.#blockList(node, context);
      else this.#blockMapping(node, context.margin === undefined ? 0 : context.margin + this.#indent);
    }
  }

  #wantsFlow({ children }: CollectionNode): boolean {
    const isBare = (child: YamlNode): boolean =>
      'text' in child && child.kind !== 'binary' && !this.options.scalarStyle;
    return children.length === 0 || (this.options.flowStyle ?? children.every(isBare));
  }

  #scalar({ kind, text }: ScalarNode, { margin, inFlow, role }: NodeContext): void {
    const isSimpleKey = role === 'simple-key';
    const wanted = kind === 'binary' ? '|' : this.options.scalarStyle || (kind === 'ambiguous' ? "'" : '');
    const style = chooseStyle(text, wanted, { inFlow, isSimpleKey, allowUnicode: this.#allowUnicode });
    if (kind === 'binary') this.#emitter.word(BINARY_TAG);
    // The bare tag tells a reader to work out the type in spite of the quotes.
    if (kind === 'word' && style !== '') this.#emitter.word('!');
    this.#emitter.scalar(text, style, isSimpleKey ? undefined : (margin ?? 0) + this.#indent);
  }

  #flow(node: CollectionNode, margin: number): void {
    const isList = node.kind === 'list';
    let simpleKey = false;
    this.#emitter.openBracket(isList ? '[' : '{');
    for (const [at, child] of node.children.entries()) {
      const isValue = !isList && at % 2 === 1;
      if (isValue && simpleKey) this.#emitter.attach(':');
      else {
        if (at > 0 && !isValue) this.#emitter.attach(',');
        this.#emitter.foldIfFull(margin);
        simpleKey = !isList && !isValue && isSimpleKey(child);
        if (!isList && !simpleKey) this.#emitter.word(isValue ? ':' : '?');
      }
      this.#node(child, { margin, inFlow: true, role: simpleKey && !isValue ? 'simple-key' : 'item' });
    }
    this.#emitter.attach(isList ? ']' : '}');
  }

  /** A list under a key is not indented. */
  #blockList({ children }: CollectionNode, context: NodeContext): void {
    const step = context.role === 'entry' && !this.#emitter.inMargin ? 0 : this.#indent;
    const margin = context.margin === undefined ? 0 : context.margin + step;
    for (const child of children) {
      this.#emitter.mark('-', margin);
      this.#node(child, { margin, inFlow: false, role: 'item' });
    }
  }

  #blockMapping({ children }: CollectionNode, margin: number): void {
    let simpleKey = false;
    for (const [at, child] of children.entries()) {
      const isKey = at % 2 === 0;
      if (isKey) simpleKey = isSimpleKey(child);
      if (!simpleKey) this.#emitter.mark(isKey ? '?' : ':', margin);
      else if (isKey) this.#emitter.startLine(margin);
      else this.#emitter.attach(':');
      this.#node(child, { margin, inFlow: false, role: isKey && simpleKey ? 'simple-key' : 'entry' });
    }
  }
}

function isSimpleKey(node: YamlNode): boolean {
  if (!('text' in node)) return node.children.length === 0;
  return !hasLineBreak(node.text) && Buffer.byteLength(node.text) <= LONGEST_SIMPLE_KEY;
}
