// scripts/record runs this on a throwaway host.
import { caseFiles } from '../support/case-files.js';
import { recordCases } from '../support/recorded-cases.js';

for (const file of caseFiles()) if (file.name === process.env.CASE_FILE) recordCases(file);
