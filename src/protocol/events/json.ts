import { ValueError } from '../../core/errors.js';
import { dumpJson, type JsonOptions } from '../../value/json.js';
import { repr } from '../../value/repr.js';
import { type Dict, dict, type Value } from '../../value/value.js';

/**
 * Returns an event's data as JSON, within `frame`. Any minion can send data that JSON cannot hold, which must not end
 * everyone's stream, so that is given as text under `unprintable`.
 */
export function eventJson(data: Dict, options: JsonOptions, frame = (shown: Dict): Value => shown): string {
  try {
    return dumpJson(frame(data), options);
  } catch (error) {
    if (!(error instanceof ValueError)) throw error;
    return dumpJson(frame(dict({ unprintable: repr(data) })), options);
  }
}
