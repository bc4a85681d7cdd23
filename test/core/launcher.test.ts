import { execFileSync, spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { bundlePath } from '../../src/core/bundle.js';
import { tempFolder, writeTree } from '../support/folders.js';

test("an earlier release's saved code is replaced and never run, even if the bundles are as long", () => {
  const folder = tempFolder();
  const main = `require(${JSON.stringify(bundlePath('launcher'))}).launch(__dirname + '/bundle.js', require)`;
  const run = (release: string) => {
    writeTree(folder, { 'main.cjs': main, 'bundle.js': `(() => console.log(${release}))\n// ${release.repeat(64)}` });
    return execFileSync(process.execPath, [join(folder, 'main.cjs')], { encoding: 'utf8' }).trim();
  };
  expect(['1', '2', '2'].map(run)).toEqual(['1', '2', '2']);
  const saved = readdirSync(folder).filter((name) => name.endsWith('.cache'));
  expect(saved.map((name) => readFileSync(join(folder, name), 'latin1').slice(0, 4))).toEqual(['2222']);
});

test('code that was saved under other flags is replaced', () => {
  const folder = tempFolder();
  const main = `require(${JSON.stringify(bundlePath('launcher'))}).launch(__dirname + '/bundle.js', require)`;
  writeTree(folder, { 'main.cjs': main, 'bundle.js': `(() => {})\n// ${'1'.repeat(64)}` });
  const savedAfter = (...flags: string[]) => {
    execFileSync(process.execPath, [...flags, join(folder, 'main.cjs')]);
    return statSync(join(folder, `bundle.js.${process.version}-${process.arch}.cache`)).ino;
  };
  const [odd, usual, again] = [savedAfter('--no-opt'), savedAfter(), savedAfter()];
  expect([odd === usual, usual === again]).toEqual([false, true]);
});

test('a program that optimises later starts quietly, and from its saved code', () => {
  const folder = tempFolder();
  const launcher = `require(${JSON.stringify(bundlePath('launcher'))})`;
  const main = `${launcher}.optimiseLater(require); ${launcher}.launch(__dirname + '/bundle.js', require)`;
  writeTree(folder, { 'main.cjs': main, 'bundle.js': `(() => {})\n// ${'1'.repeat(64)}` });
  const savedAfterRun = () => {
    expect(spawnSync(process.execPath, [join(folder, 'main.cjs')], { encoding: 'utf8' }).stderr).toBe('');
    return statSync(join(folder, `bundle.js.${process.version}-${process.arch}.cache`)).ino;
  };
  expect(savedAfterRun()).toBe(savedAfterRun());
});

test('saving the code removes what a killed process left half saved', () => {
  const folder = tempFolder();
  const main = `require(${JSON.stringify(bundlePath('launcher'))}).launch(__dirname + '/bundle.js', require)`;
  const saved = `bundle.js.${process.version}-${process.arch}.cache`;
  const [dead, live] = [`${saved}.9999999.0.5`, `${saved}.${process.pid}.0.5`];
  writeTree(folder, { 'main.cjs': main, 'bundle.js': `(() => {})\n// ${'1'.repeat(64)}`, [dead]: '', [live]: '' });
  execFileSync(process.execPath, [join(folder, 'main.cjs')]);
  expect(readdirSync(folder).sort()).toEqual(['bundle.js', saved, live, 'main.cjs']);
});

test('a built bundle ends with its digest', () => {
  expect(readFileSync(bundlePath('salt.bundle'), 'utf8').slice(-67)).toMatch(/^\/\/ [0-9a-f]{64}$/);
});
