import { SALT_VERSION_INFO } from '../core/version.js';
import { defineFunction, type FunctionSpec, type FunctionTable, runningIn } from '../plugin/function.js';
import { p } from '../plugin/params.js';

/** Salt names its releases after the chemical elements, in order. */
const ELEMENTS =
  `hydrogen helium lithium beryllium boron carbon nitrogen oxygen fluorine neon sodium magnesium aluminium
  silicon phosphorus sulfur chlorine argon potassium calcium scandium titanium vanadium chromium manganese iron cobalt
  nickel copper zinc gallium germanium arsenic selenium bromine krypton rubidium strontium yttrium zirconium niobium
  molybdenum technetium ruthenium rhodium palladium silver cadmium indium tin antimony tellurium iodine xenon cesium
  barium lanthanum cerium praseodymium neodymium promethium samarium europium gadolinium terbium dysprosium holmium
  erbium thulium ytterbium lutetium hafnium tantalum tungsten rhenium osmium iridium platinum gold mercury thallium lead
  bismuth polonium astatine radon francium radium actinium thorium protactinium uranium neptunium plutonium americium
  curium berkelium californium einsteinium fermium mendelevium nobelium lawrencium rutherfordium dubnium seaborgium
  bohrium hassium meitnerium darmstadtium roentgenium copernicium nihonium flerovium moscovium livermorium tennessine
  oganesson`.split(/\s+/);
/** The first releases were numbered by their date, and the rest count up from 3000. */
const DATED = ['2014.1', '2014.7', '2015.5', '2015.8', '2016.3', '2016.11', '2017.7', '2018.3', '2019.2'];

const params = { name: p.str("A release's code name, such as `Argon`") };

function releaseNumber(name: string): string | null {
  const at = ELEMENTS.indexOf(name.toLowerCase());
  return at < 0 ? null : (DATED[at] ?? String(3000 + at - DATED.length));
}

function comparing(relation: string, sign: number): FunctionSpec {
  return defineFunction({
    summary: `Say whether the Salt release that Saltpan behaves as is ${relation} the named one.`,
    params,
    run: ({ name }) => Math.sign(SALT_VERSION_INFO[0] - Number(releaseNumber(name) ?? Number.NaN)) === sign,
  });
}

export const functions: FunctionTable = runningIn('daemon', {
  get_release_number: defineFunction({
    summary: 'Give the number of the Salt release with a code name, or None if there is none.',
    params,
    run: ({ name }) => releaseNumber(name),
  }),
  equal: comparing('the same as', 0),
  greater_than: comparing('later than', 1),
  less_than: comparing('earlier than', -1),
});
