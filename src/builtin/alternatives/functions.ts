import { confine } from '../../core/confine.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { HostFiles } from '../../system/host-files.js';
import { alternativeParams, currentChoice, displayOf, isRegistered, runAlternatives } from './links.js';

const { name, path } = alternativeParams;

/** Debian, Red Hat and SUSE record each alternative in these folders. The second line of a record is its link. */
const RECORDS = ['/var/lib/dpkg/alternatives', '/var/lib/alternatives', '/var/lib/rpm/alternatives'];

export const functions: FunctionTable = {
  show_current: defineFunction({
    summary: 'Give the program that an alternative points to, or False.',
    params: { name },
    runsIn: 'daemon',
    run: (a) => currentChoice(a.name),
  }),
  show_link: defineFunction({
    summary: 'Give the link that users run for an alternative, or False.',
    params: { name },
    runsIn: 'daemon',
    run: (a) => {
      const records = RECORDS.flatMap((folder) => confine(folder, a.name) ?? []);
      return records.map((record) => new HostFiles().lines(record)[1]).find(Boolean) ?? false;
    },
  }),
  display: defineFunction({
    summary: "Give the system's description of an alternative and its choices.",
    params: { name },
    run: (a, ctx) => displayOf(ctx, a.name),
  }),
  check_installed: defineFunction({
    summary: 'Say whether an alternative points to this program.',
    params: { name, path },
    runsIn: 'daemon',
    run: async (a) => (await currentChoice(a.name)) === a.path,
  }),
  check_exists: defineFunction({
    summary: "Say whether a program is one of an alternative's choices.",
    params: { name, path },
    runsIn: 'daemon',
    run: (a, ctx) => isRegistered(ctx, a.name, a.path),
  }),
  install: defineFunction({
    summary: "Add a program to an alternative's choices.",
    params: alternativeParams,
    examples: ["salt '*' alternatives.install editor /usr/bin/editor /usr/bin/emacs 50"],
    run: (a, ctx) => runAlternatives(ctx, '--install', a.link, a.name, a.path, String(a.priority)),
  }),
  remove: defineFunction({
    summary: "Take a program out of an alternative's choices.",
    params: { name, path },
    run: (a, ctx) => runAlternatives(ctx, '--remove', a.name, a.path),
  }),
  auto: defineFunction({
    summary: 'Let the highest priority choose.',
    params: { name },
    run: (a, ctx) => runAlternatives(ctx, '--auto', a.name),
  }),
  set: defineFunction({
    summary: 'Point an alternative to one of its choices.',
    params: { name, path },
    run: (a, ctx) => runAlternatives(ctx, '--set', a.name, a.path),
  }),
};
