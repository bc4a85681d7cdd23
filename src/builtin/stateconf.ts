import { p } from '../plugin/params.js';
import { defineState, type StateTable, settled } from '../plugin/state.js';

const settings = defineState({
  summary: 'Hold settings for the stateconf renderer. It changes nothing.',
  params: { name: p.any('Any text'), kwargs: p.extra('The settings') },
  plan: () => settled(''),
});

export const states: StateTable = { context: settings, set: settings };
