import type { Awaitable } from '../../../core/awaitable.js';
import { SEQUENCE_FILTERS } from '../../../languages/jinja/library/sequence-filters.js';
import { JINJA_TESTS } from '../../../languages/jinja/library/tests.js';
import { VALUE_FILTERS } from '../../../languages/jinja/library/value-filters.js';
import { entryOf, type Native, type NativeTable, pure } from '../../../languages/jinja/runtime/native.js';
import type { Library, TemplateRun } from '../../../languages/jinja/runtime/run.js';
import type { Context } from '../../../plugin/context.js';
import { DATA_FILTERS } from './data.js';
import { matchesPattern, PATTERN_FILTERS } from './patterns.js';
import { serializerFilters } from './serializers.js';
import { TEXT_FILTERS } from './text.js';

/** Filters whose code is loaded when a template first uses one of them. */
interface LazyFilters {
  readonly names: string;
  readonly isJinjas?: boolean;
  readonly load: (ctx: Context) => Promise<NativeTable<TemplateRun>>;
}

const LAZY_FILTERS: readonly LazyFilters[] = [
  {
    names: 'pprint striptags urlencode urlize wordwrap xmlattr',
    isJinjas: true,
    load: async () => (await import('../../../languages/jinja/library/html-filters.js')).HTML_FILTERS,
  },
  {
    names: 'combinations combinations_with_replacement compress permutations product zip zip_longest',
    load: async () => (await import('./combinations.js')).COMBINATION_FILTERS,
  },
  { names: 'python xml', load: async () => (await import('./python-xml.js')).PYTHON_XML_FILTERS },
  { names: 'json_query', load: async () => (await import('./query.js')).QUERY_FILTERS },
  { names: 'date_format strftime', load: async () => (await import('./dates.js')).DATE_FILTERS },
  {
    names:
      'base64_decode base64_encode hmac hmac_compute md5 rand_str random_hash random_sample random_shuffle random_str sha1 sha256 sha512 uuid',
    load: async () => (await import('./hashing.js')).HASHING_FILTERS,
  },
  {
    names:
      'dns_check filter_by_networks gen_mac ip_host ipaddr ipv4 ipv6 ipwrap is_ip is_ipv4 is_ipv6 mac_str_to_bytes network_hosts network_size',
    load: async () => (await import('./network.js')).NETWORK_FILTERS,
  },
  {
    names: 'file_hashsum get_uid http_query is_bin_file is_empty is_text_file list_files which',
    load: async (ctx) => (await import('./host.js')).hostFilters(ctx),
  },
];

const SALT_TESTS: NativeTable<TemplateRun> = {
  list: pure('value', (value) => Array.isArray(value)),
  match: matchesPattern,
};

/** As in Salt, what a tree registers replaces a filter or test of Jinja's, but none of Salt's. */
export function testLibrary(own: NativeTable<TemplateRun>): Library {
  return new TableLibrary([notIn([SALT_TESTS], [], own), JINJA_TESTS, SALT_TESTS], []);
}

export function filterLibrary(own: NativeTable<TemplateRun>, ctx: Context): Library {
  const lazy = LAZY_FILTERS.map(({ names, load }) => ({ names, load: () => load(ctx) }));
  const salts = [serializerFilters(ctx), DATA_FILTERS, TEXT_FILTERS, PATTERN_FILTERS];
  return new TableLibrary(
    [
      notIn(
        salts,
        LAZY_FILTERS.filter(({ isJinjas }) => !isJinjas),
        own,
      ),
      VALUE_FILTERS,
      SEQUENCE_FILTERS,
      ...salts,
    ],
    lazy,
  );
}

function notIn(
  tables: readonly NativeTable<TemplateRun>[],
  lazy: readonly LazyFilters[],
  own: NativeTable<TemplateRun>,
): NativeTable<TemplateRun> {
  const isTaken = (name: string): boolean =>
    tables.some((table) => Object.hasOwn(table, name)) || lazy.some(({ names }) => names.split(' ').includes(name));
  return Object.fromEntries(Object.entries(own).filter(([name]) => !isTaken(name)));
}

class TableLibrary implements Library {
  constructor(
    private readonly loaded: NativeTable<TemplateRun>[],
    private readonly lazy: readonly {
      readonly names: string;
      readonly load: () => Promise<NativeTable<TemplateRun>>;
    }[],
  ) {}

  find(name: string): Awaitable<Native<TemplateRun>> | undefined {
    return (
      this.#ready(name) ??
      this.#lazyGroupOf(name)
        ?.load()
        .then((table) => this.#add(table, name))
    );
  }

  has(name: string): boolean {
    return (this.#ready(name) ?? this.#lazyGroupOf(name)) !== undefined;
  }

  names(): Iterable<string> {
    return [...this.loaded.flatMap(Object.keys), ...this.lazy.flatMap(({ names }) => names.split(' '))];
  }

  #ready(name: string): Native<TemplateRun> | undefined {
    for (const table of this.loaded) if (Object.hasOwn(table, name)) return table[name];
    return undefined;
  }

  #lazyGroupOf(name: string): TableLibrary['lazy'][number] | undefined {
    return this.lazy.find(({ names }) => names.split(' ').includes(name));
  }

  #add(table: NativeTable<TemplateRun>, name: string): Native<TemplateRun> {
    this.loaded.push(table);
    const found = entryOf(table, name);
    if (!found) throw new Error(`the filter '${name}' is listed for a file that does not define it`);
    return found;
  }
}
