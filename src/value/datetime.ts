import { Opaque, type Value } from './value.js';

export interface DateTimeFields {
  readonly year: number;
  readonly month: number;
  readonly day: number;
  readonly hour: number;
  readonly minute: number;
  readonly second: number;
  readonly microsecond: number;
}

/** Python's `datetime` without a zone, which is the only kind that Salt's wire format carries. */
export class DateTime extends Opaque {
  readonly typeName = 'datetime';

  constructor(readonly fields: DateTimeFields) {
    super();
  }

  isoformat(separator = 'T'): string {
    const { year, month, day, hour, minute, second, microsecond } = this.fields;
    const date = `${pad(year, 4)}-${pad(month, 2)}-${pad(day, 2)}`;
    const time = `${pad(hour, 2)}:${pad(minute, 2)}:${pad(second, 2)}`;
    return `${date}${separator}${time}${microsecond ? `.${pad(microsecond, 6)}` : ''}`;
  }

  override str(): string {
    return this.isoformat(' ');
  }

  repr(): string {
    const { year, month, day, hour, minute, second, microsecond } = this.fields;
    const parts = [year, month, day, hour, minute];
    if (second || microsecond) parts.push(second);
    if (microsecond) parts.push(microsecond);
    return `datetime.datetime(${parts.join(', ')})`;
  }

  override equals(other: Value): boolean {
    return this.compare(other) === 0;
  }

  override compare(other: Value): number | undefined {
    if (!(other instanceof DateTime)) return undefined;
    const [mine, theirs] = [this.isoformat(), other.isoformat()];
    return Number(mine > theirs) - Number(mine < theirs);
  }
}

function pad(n: number, width: number): string {
  return String(n).padStart(width, '0');
}
