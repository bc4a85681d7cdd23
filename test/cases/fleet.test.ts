import { replayRecordedCases } from '../support/recorded-cases.js';

replayRecordedCases('fleet');
