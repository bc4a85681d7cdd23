import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { jobFolder } from '../../../src/config/job-folder.js';
import { Opts } from '../../../src/config/opts.js';
import { silentLogger } from '../../../src/core/logger.js';
import { readJob } from '../../../src/minion/jobs/job.js';
import { Journal } from '../../../src/minion/jobs/journal.js';
import { decodeResult } from '../../../src/minion/jobs/result-files.js';
import { pack, unpack } from '../../../src/protocol/codec.js';
import { packEnvelope, unpackEnvelope } from '../../../src/protocol/envelope.js';
import { decodeEvent, encodeEvent, eventStream } from '../../../src/protocol/events/framing.js';
import { readAcknowledgement, readProgress, readPull, readPullReply } from '../../../src/protocol/extensions.js';
import { MessageStream } from '../../../src/protocol/messages.js';
import { packFrame, readFrames } from '../../../src/protocol/transports/tcp/frames.js';
import { parseJson } from '../../../src/value/json.js';
import { repr } from '../../../src/value/repr.js';
import { Dict, dict, type Value } from '../../../src/value/value.js';
import { fixture, recordedRows } from '../inputs.js';
import { type Parsers, WHOLE_INPUT } from '../parser.js';

const AT_BYTE = /\bbyte \d+/;

function keys(names: string): string {
  return names
    .split(' ')
    .map((name) => String.fromCharCode(0xa0 + name.length) + name)
    .join(' ¦ ');
}

/** Each character of these inputs stands for one byte. */
const MESSAGEPACK = {
  start: '<value> ¦ <map>',
  value: `<scalar> ¦ <scalar> ¦ <map> ¦ \x90 ¦ \x91<value> ¦ \x92<value><value> ¦ \xdc\0\x01<value> ¦
    \xdd\0\0\0\x01<value> ¦ \x81\xa1k<value> ¦ \x81<value>\x01`,
  map: '\x80 ¦ \x81<pair> ¦ \x82<pair><pair> ¦ \x83<pair><pair><pair> ¦ \xde\0\x01<pair> ¦ \xdf\0\0\0\x01<pair>',
  pair: '<key><value> ¦ <key><scalar> ¦ <scalar><value>',
  key: keys('enc load version id sig head body mid __proto__ constructor'),
  scalar: `\x01 ¦ \xff ¦ \xc0 ¦ \xc2 ¦ \xc3 ¦ \xcc\x80 ¦ \xcd<two> ¦ \xce<four> ¦ \xcf<four><four> ¦ \xd0\x80 ¦ \xd1<two> ¦
    \xd2<four> ¦ \xd3<four><four> ¦ \xca<four> ¦ \xcb<four><four> ¦ \xa0 ¦ \xa2<two> ¦ \xd9\x04<four> ¦ \xda\0\x02<two> ¦
    \xdb\0\0\0\x02<two> ¦ \xc4\x02<two> ¦ \xc5\0\x04<four> ¦ \xc6\0\0\0\x02<two> ¦ <key> ¦ <extension>`,
  extension: `\xc7\x18N<date>T<time>.000001 ¦ \xc7\x18N<date>T<time>.000000 ¦ \xd6O\x92\xa1a\xc0 ¦ \xd5O\x91\x01 ¦
    \xd6\xff<four> ¦ \xd7\xff<four><four> ¦ \xd4\xff\0 ¦ \xd4\x01\0`,
  date: '20260228 ¦ 20240229 ¦ 00010101 ¦ 99991231 ¦ 20261301 ¦ 20260230 ¦ 00000000',
  time: '12:30:59 ¦ 00:00:00 ¦ 24:60:61',
  two: 'ab ¦ \0\0 ¦ \xff\xff ¦ \xc3\xa9 ¦ \x7f\xf0 ¦ \x80\0 ¦ \xed\xa0',
  four: '<two><two>',
};

const bytesOf = (input: string): Buffer => Buffer.from(input, 'latin1');

function recordedValues(): Value[] {
  return recordedRows('json-parse').flatMap(([text]) => {
    try {
      return [parseJson(text)];
    } catch {
      return [];
    }
  });
}

function packed(write: (value: Value) => Buffer): () => string[] {
  return () => recordedValues().map((value) => write(value).toString('latin1'));
}

/** The input itself decides where it is cut, so that a case can be repeated. */
function chunksOf(bytes: Buffer): Buffer[] {
  const size = 1 + ((bytes.at(-1) ?? 0) % 7) + (bytes.length >> 6);
  return Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) => bytes.subarray(at * size, (at + 1) * size));
}

export const WIRE_PARSERS: Parsers = {
  codec: {
    grammar: MESSAGEPACK,
    samples: packed(pack),
    place: AT_BYTE,
    run(input) {
      const options = { keepBinary: input.length % 2 === 0 };
      const value = unpack(bytesOf(input), options);
      assert.equal(repr(unpack(pack(value), { keepBinary: true })), repr(value));
      const some = unpack(bytesOf(input), { ...options, onlyKeys: new Set(['id']) });
      if (value instanceof Dict) assert.equal(repr((some as Dict).get('id') ?? null), repr(value.get('id') ?? null));
    },
  },
  envelope: {
    grammar: MESSAGEPACK,
    samples: packed((load) => packEnvelope(dict({ enc: 'aes', load: pack(load), version: 3, id: 'web1' }))),
    run(input) {
      const envelope = unpackEnvelope(bytesOf(input));
      if (envelope === undefined) return;
      // The library and our codec must agree on all that they both read.
      assert.equal(repr(envelope), repr(unpack(bytesOf(input))));
      assert.equal(repr(unpackEnvelope(packEnvelope(envelope)) ?? null), repr(envelope));
    },
  },
  stream: {
    grammar: { ...MESSAGEPACK, start: '<value> ¦ <value><start>' },
    samples: packed((value) => Buffer.concat([pack(value), pack(value)])),
    place: AT_BYTE,
    run(input) {
      const read = (chunks: Buffer[]): string => {
        const stream = new MessageStream({ maxBytes: 4096, maxItems: 1000 });
        return repr(chunks.flatMap((chunk) => stream.pushValues(chunk)));
      };
      assert.equal(read(chunksOf(bytesOf(input))), read([bytesOf(input)]));
    },
  },
  'tcp-frames': {
    grammar: {
      ...MESSAGEPACK,
      start: '\x82\xa4head<map>\xa4body<value> ¦ \x82\xa4head\x81\xa3mid<scalar>\xa4body<map>',
    },
    samples: packed((body) => packFrame({ mid: 1 }, body)),
    place: /\bbyte \d+|is not a frame/,
    run(input) {
      const socket = new PassThrough().on('error', () => {});
      readFrames(socket as unknown as Socket, { maxBytes: 4096 }, ({ head, body }) =>
        packFrame({ mid: head.mid }, body),
      );
      for (const chunk of chunksOf(bytesOf(input))) if (!socket.destroyed) socket.emit('data', chunk);
      if (socket.errored) throw socket.errored;
    },
  },
  events: {
    grammar: {
      ...MESSAGEPACK,
      start: '\x81\xa4body\xc4\x0aa/b\n\n\x81\xa1k\xcc\x80 ¦ \x82\xa4head<map>\xa4body<value>',
    },
    samples: packed((data) => encodeEvent({ tag: 'salt/job/1/ret', data: dict({ data }) })),
    place: /\bbyte \d+|is not a tag/,
    run(input) {
      for (const event of eventStream(4096).push(bytesOf(input)).map(decodeEvent)) encodeEvent(event, 300);
    },
  },
  loads: {
    grammar: {
      ...MESSAGEPACK,
      start: '<map> ¦ \x83\xa3jid\xb420261225101913170000\xa3fun<value><pair>',
      key: keys(
        'jid fun arg tgt user topic starting unfinished passed heard jobs clock outcome reason more done total',
      ),
    },
    samples: () => [fixture('stored/1/saltpan-jobs/outbox/20261225101913170000').toString('latin1')],
    place: WHOLE_INPUT,
    run(input) {
      decodeResult(bytesOf(input));
      const load = unpack(bytesOf(input));
      for (const read of [readProgress, readAcknowledgement, readPullReply]) read(load);
      if (load instanceof Dict) for (const read of [readJob, readPull]) read(load);
    },
  },
  journal: {
    grammar: {
      start: '{"version":1}\n<lines>',
      lines: '<line>\n ¦ <line>\n<lines> ¦ <line>\n<lines>',
      line: `{"end":<jid>} ¦ {"begin":<jid>,"master":"m:1","fun":"test.ping"} ¦ {"version":<value>} ¦ {} ¦
        {"begin":<value>,"master":<value>,"fun":<value>,"user":<value>} ¦ {"end":<value>} ¦ <value>`,
      jid: '"20261225101908042000" ¦ "20261225101908993000"',
      value: '1 ¦ null ¦ "a" ¦ <jid> ¦ [<value>] ¦ {"toString":<value>}',
    },
    samples: () => [fixture('stored/1/saltpan-jobs/journal').toString()],
    share: 0.05,
    place: /journal was written by a later release/,
    async run(input, folder) {
      const opts = new Opts('minion', dict({ cachedir: folder }));
      const unfinished = async (): Promise<unknown[]> => {
        const journal = await Journal.open(opts, silentLogger);
        await journal.close();
        for (const [jid, { master, fun }] of journal.unfinished) {
          assert.ok([jid, master, fun].flat().every((field) => typeof field === 'string'));
        }
        return [...journal.unfinished];
      };
      mkdirSync(jobFolder(opts), { recursive: true });
      writeFileSync(join(jobFolder(opts), 'journal'), input);
      assert.deepEqual(await unfinished(), await unfinished());
    },
  },
};
