import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const pages = readdirSync(join(ROOT, 'docs'), { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);
const textOf = (page: string) => readFileSync(join(ROOT, page), 'utf8');

function anchorsOf(page: string) {
  return Array.from(textOf(page).matchAll(/^#+ (.+)$/gm), ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

test.each(['README.md', ...pages])('every link in %s leads somewhere', (page) => {
  const prose = textOf(page).replace(/```.*?```|`[^`\n]*`/gs, '');
  const links = Array.from(prose.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g), ([, path, anchor]) => ({
    path: path ? join(dirname(page), path) : page,
    anchor,
  }));
  expect(
    links.filter(({ path, anchor }) => !existsSync(join(ROOT, path)) || (anchor && !anchorsOf(path).includes(anchor))),
  ).toEqual([]);
});

test('the README lists every page', () => {
  expect(pages.filter((page) => !textOf('README.md').includes(`(${page})`))).toEqual([]);
});
