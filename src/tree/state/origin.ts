import { SourceError, type SourcePlace } from '../../core/source-error.js';
import type { Located, Rendered } from '../../plugin/render.js';
import type { Value } from '../../value/value.js';

/** Finding a place parses the file again, so a file with thousands of faults has only its first ones located. */
const LOCATED_PER_FILE = 50;

/** Where a piece of state data was written. The line is looked up only when a message needs it. */
export class Origin {
  private constructor(
    private readonly file: { readonly rendered: Rendered; located: number } | undefined,
    private readonly path: readonly Value[],
  ) {}

  /** The top of a rendered file, or nowhere for data that was passed in directly. */
  static of(rendered?: Rendered): Origin {
    return new Origin(rendered && { rendered, located: 0 }, []);
  }

  at(...steps: readonly Value[]): Origin {
    return this.file ? new Origin(this.file, [...this.path, ...steps]) : this;
  }

  place(): Located | undefined {
    return this.file?.rendered.locate(this.path);
  }

  /** The place of the key at the top of the file that this is under, such as a state's ID. */
  outermostPlace(): SourcePlace | undefined {
    return this.file?.rendered.locate(this.path.slice(0, 1));
  }

  /** The message, followed by the file, line and column and the line itself. */
  explain(message: string): string {
    if (!this.file || this.file.located++ >= LOCATED_PER_FILE) return message;
    const place = this.place();
    return place ? new SourceError(message, place).message : message;
  }
}
