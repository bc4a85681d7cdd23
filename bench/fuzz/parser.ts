import { SaltError } from '../../src/core/errors.js';
import { SourceError } from '../../src/core/source-error.js';

/** Each rule lists its choices between ` ¦ `, and `<name>` stands for a rule. A rule's first choice must not recur. */
export type Grammar = { readonly start: string } & Readonly<Record<string, string>>;

/** One of our parsers, with what it takes to make its inputs. */
export interface Parser {
  readonly grammar: Grammar;
  /** Valid inputs, to be damaged. */
  readonly samples?: () => readonly string[];
  /** The part of the cases that a slow parser gets. */
  readonly share?: number;
  /** The part of the inputs that are damaged, which is 0.6 unless set. */
  readonly damage?: number;
  /** What shows that an error's message has a place. Without this, the error must be a SourceError. */
  readonly place?: RegExp;
  /** Parses the input and asserts what must hold for the result. It may keep files in the folder. */
  readonly run: (input: string, folder: string) => unknown;
}

export type Parsers = Readonly<Record<string, Parser>>;

/** The `place` of a parser whose input is one short value. Its caller names the argument or option. */
export const WHOLE_INPUT = /^/;

export interface Outcome {
  readonly kind: 'value' | 'error' | 'fault';
  /** The first line of a fault's detail tells it from other faults. */
  readonly detail: string;
  readonly ms: number;
}

const ENGINE_WORDS =
  /Cannot (read|set) properties|is not a function|Invalid (typed array|array|string) length|Maximum call stack|Received type/;

export async function check(parser: Parser, input: string, folder: string): Promise<Outcome> {
  const start = process.cpuUsage();
  let [kind, detail]: [Outcome['kind'], string] = ['value', ''];
  try {
    await parser.run(input, folder);
  } catch (error) {
    const fault = faultIn(error, parser);
    [kind, detail] = fault === undefined ? ['error', (error as Error).message.slice(0, 300)] : ['fault', fault];
  }
  const { user, system } = process.cpuUsage(start);
  return { kind, detail, ms: (user + system) / 1000 };
}

function faultIn(error: unknown, { place }: Parser): string | undefined {
  if (!(error instanceof SaltError)) return describe('Not one of our errors', error);
  for (let { cause } = error; cause instanceof Error; { cause } = cause) {
    const isEngine = [TypeError, RangeError, SyntaxError, URIError, ReferenceError].some(
      (type) => cause instanceof type,
    );
    // croner refuses a pattern on purpose with these types.
    if (isEngine && !cause.message.startsWith('CronPattern:')) return describe('Merely wrapped', cause);
  }
  if (ENGINE_WORDS.test(error.message)) return describe('Merely wrapped', error);
  if (!(error instanceof SourceError)) return place?.test(error.message) ? undefined : describe('No place', error);
  const { line, column, text } = error.place;
  // A fault at the end of a line may be past its carriage return.
  return line >= 1 && column >= 1 && column <= text.length + 2
    ? undefined
    : describe('A place outside the text', error);
}

function describe(problem: string, error: unknown): string {
  if (!(error instanceof Error)) return `${problem}: ${String(error)}`;
  const frames = error.stack?.match(/(?<=^ {4}at )(?!.*\(node:).*/gm)?.slice(0, 4) ?? [];
  const names = frames.map((frame) => frame.replace(/ ?\(?(file:|\/).*/, '') || '(anonymous)');
  const kind = error.name === 'AssertionError' ? 'A property does not hold' : `${problem}: ${error.name}`;
  return `${kind} in ${names.join(' < ')}\n${error.message.slice(0, 400)}`;
}
