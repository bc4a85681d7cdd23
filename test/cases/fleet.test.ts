import { caseFiles } from '../support/case-files.js';
import { replayCases } from '../support/recorded-cases.js';

for (const file of caseFiles()) if (file.mode === 'fleet') replayCases(file);
