import { compareText } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import type { Dict } from '../../value/value.js';
import type { Printer } from './printer.js';

/** Prints documentation, given by function name. */
export async function printDocs(docs: Dict, printer: Printer): Promise<void> {
  if (!printer.forPeople) return printer.print(docs);
  const pages = Array.from(docs, ([name, doc]) => `${str(name)}:\n${str(doc)}\n`).sort(compareText);
  await printer.write(printer.style.plain(pages.join('\n')));
}
