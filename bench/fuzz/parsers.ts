import type { Parsers } from './parser.js';
import { DATA_PARSERS } from './parsers/data.js';
import { JINJA_PARSERS } from './parsers/jinja.js';
import { PATTERN_PARSERS } from './parsers/patterns.js';
import { SETTING_PARSERS } from './parsers/settings.js';
import { SYSTEM_FILE_PARSERS } from './parsers/system-files.js';
import { WIRE_PARSERS } from './parsers/wire.js';

export const PARSERS: Parsers = {
  ...WIRE_PARSERS,
  ...DATA_PARSERS,
  ...JINJA_PARSERS,
  ...PATTERN_PARSERS,
  ...SETTING_PARSERS,
  ...SYSTEM_FILE_PARSERS,
};
