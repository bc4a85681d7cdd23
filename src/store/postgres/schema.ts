import type { Database } from './database.js';

/** Names sort by code point, whatever the database's locale. */
const NAME = 'text COLLATE "C" NOT NULL';

/** The step at index n takes a database from version n to n + 1. A released step is never edited: add another. */
export const MIGRATIONS: readonly string[] = [
  `
  CREATE TABLE jobs (
    jid ${NAME} PRIMARY KEY, stored bigint NOT NULL, fun text NOT NULL, username text NOT NULL,
    open_ended boolean NOT NULL, load bytea NOT NULL, minions jsonb NOT NULL, bytes bigint NOT NULL
      GENERATED ALWAYS AS (100 + length(load) + length(minions::text)) STORED
  );
  CREATE INDEX ON jobs (stored, jid);
  CREATE TABLE returns (
    jid ${NAME}, id ${NAME}, stored bigint NOT NULL, failed boolean NOT NULL, load bytea NOT NULL,
    bytes bigint NOT NULL GENERATED ALWAYS AS (100 + length(load)) STORED, PRIMARY KEY (jid, id)
  );
  CREATE TABLE waiting (
    id ${NAME}, jid ${NAME}, expires bigint NOT NULL, delivered boolean NOT NULL, caller bytea NOT NULL,
    PRIMARY KEY (id, jid)
  );
  CREATE INDEX ON waiting (jid);
  CREATE TABLE minion_data (id ${NAME} PRIMARY KEY, grains bytea, pillar bytea);
  CREATE TABLE sightings (id ${NAME} PRIMARY KEY, last_seen bigint NOT NULL, extended boolean NOT NULL);
  CREATE TABLE mine (id ${NAME}, fun ${NAME}, entry bytea NOT NULL, PRIMARY KEY (id, fun));
  CREATE INDEX ON mine (fun, id);
  CREATE TABLE tokens (hash ${NAME} PRIMARY KEY, expires bigint NOT NULL, data bytea NOT NULL);

  -- A running total, so that checking the size cap reads one row.
  CREATE TABLE usage AS SELECT 0::bigint AS bytes;
  CREATE FUNCTION count_bytes() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    UPDATE saltpan.usage SET bytes = bytes + TG_ARGV[0]::int * total
      FROM (SELECT sum(bytes) AS total FROM changed) AS change WHERE total > 0;
    RETURN NULL;
  END $$;
  CREATE TRIGGER added AFTER INSERT ON jobs REFERENCING NEW TABLE AS changed EXECUTE FUNCTION count_bytes('1');
  CREATE TRIGGER removed AFTER DELETE ON jobs REFERENCING OLD TABLE AS changed EXECUTE FUNCTION count_bytes('-1');
  CREATE TRIGGER added AFTER INSERT ON returns REFERENCING NEW TABLE AS changed EXECUTE FUNCTION count_bytes('1');
  CREATE TRIGGER removed AFTER DELETE ON returns REFERENCING OLD TABLE AS changed EXECUTE FUNCTION count_bytes('-1');

  CREATE TABLE keys (id ${NAME}, state text NOT NULL, pem text NOT NULL, PRIMARY KEY (id, state));
  CREATE FUNCTION bare(pem text) RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT translate(pem, E' \\t\\r\\n', '') $$;
  CREATE FUNCTION forget_minion(minion text, keep_data boolean) RETURNS void LANGUAGE sql AS $$
    DELETE FROM saltpan.waiting WHERE id = minion;
    DELETE FROM saltpan.minion_data WHERE id = minion AND NOT keep_data;
    DELETE FROM saltpan.mine WHERE id = minion AND NOT keep_data;
    DELETE FROM saltpan.sightings WHERE id = minion AND NOT keep_data;
  $$;
  CREATE FUNCTION key_changed() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF old.state = 'accepted' AND (new.state, saltpan.bare(new.pem)) IS DISTINCT FROM (old.state, saltpan.bare(old.pem)) THEN
      PERFORM saltpan.forget_minion(old.id, current_setting('saltpan.keep_data', true) IS NOT DISTINCT FROM 'true');
      DELETE FROM saltpan.claims WHERE key = 'revocation/' || old.id;
    END IF;
    IF old.state = 'accepted' THEN PERFORM pg_notify('saltpan_keys', old.id); END IF;
    IF new.state = 'accepted' THEN PERFORM pg_notify('saltpan_keys', new.id); END IF;
    RETURN NULL;
  END $$;
  CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON keys FOR EACH ROW EXECUTE FUNCTION key_changed();

  CREATE TABLE key_pair (fingerprint text NOT NULL);
  CREATE TABLE masters (slot int PRIMARY KEY, instance text NOT NULL, beat timestamptz NOT NULL);
  CREATE TABLE messages (
    serial bigserial PRIMARY KEY, sender text NOT NULL, number bigint, sent timestamptz NOT NULL,
    body bytea NOT NULL, UNIQUE (sender, number)
  );
  CREATE INDEX ON messages (sent);
  CREATE TABLE claims (key text PRIMARY KEY, instance text NOT NULL, expires timestamptz NOT NULL, running text);
  CREATE INDEX ON claims (expires);
  CREATE INDEX ON claims (running) WHERE running NOTNULL;
  -- What has been copied from SQLite, so that copying again does not bring back what was deleted since.
  CREATE TABLE copied (hash text PRIMARY KEY);
  `,
];

/**
 * These steps add only what a master that does not know them can work beside. The table `revision` counts them apart
 * from the version, so that such a master still starts during a rolling upgrade, or after one is undone.
 */
const REVISIONS: readonly string[] = [
  `
  -- The entries that are already there share a number, and keep the order of their job IDs.
  ALTER TABLE waiting ADD serial bigint NOT NULL DEFAULT 0;
  CREATE SEQUENCE waiting_serial OWNED BY waiting.serial;
  ALTER TABLE waiting ALTER serial SET DEFAULT nextval('saltpan.waiting_serial');

  CREATE TABLE reactions (
    id text PRIMARY KEY, serial bigserial, claim text NOT NULL, instance text NOT NULL, entry text NOT NULL,
    taken timestamptz NOT NULL, event bytea NOT NULL, plan bytea, done int[] NOT NULL DEFAULT '{}'
  );
  `,
  `
  CREATE TABLE join_tokens (
    id ${NAME} PRIMARY KEY, public_key text NOT NULL, globs text NOT NULL, uses bigint NOT NULL, created bigint NOT NULL,
    expires bigint NOT NULL, username text NOT NULL, revoked boolean NOT NULL
  );
  CREATE TABLE join_uses (
    token ${NAME}, minion ${NAME}, digest text NOT NULL, finished boolean NOT NULL, PRIMARY KEY (token, minion, digest)
  );
  CREATE TABLE rotated_keys (
    id ${NAME}, former text NOT NULL, present text NOT NULL, stored bigint NOT NULL, PRIMARY KEY (id, former)
  );
  CREATE TABLE denials (id ${NAME} PRIMARY KEY, accepted text NOT NULL);
  CREATE TABLE master_key_uses (id ${NAME} PRIMARY KEY, fingerprint text NOT NULL, extended boolean NOT NULL);

  ALTER TABLE key_pair ADD fingerprints text NOT NULL DEFAULT '', ADD rotations text NOT NULL DEFAULT '';
  -- A master that can rotate its key repeats its instance here. A flag would outlive it in a slot that an older one takes.
  ALTER TABLE masters ADD rotates text;

  -- A minion that has rotated its key keeps its data and its waiting jobs.
  CREATE FUNCTION key_digest(pem text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT encode(sha256(convert_to(saltpan.bare(pem), 'UTF8')), 'hex')
  $$;
  CREATE OR REPLACE FUNCTION key_changed() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF old.state = 'accepted' AND (new.state, saltpan.bare(new.pem)) IS DISTINCT FROM (old.state, saltpan.bare(old.pem)) THEN
      IF NOT EXISTS (
        SELECT FROM saltpan.rotated_keys WHERE id = old.id AND new.state = 'accepted'
          AND (former, present) = (saltpan.key_digest(old.pem), saltpan.key_digest(new.pem))
      ) THEN
        PERFORM saltpan.forget_minion(old.id, current_setting('saltpan.keep_data', true) IS NOT DISTINCT FROM 'true');
      END IF;
      DELETE FROM saltpan.claims WHERE key = 'revocation/' || old.id;
    END IF;
    IF old.state = 'accepted' THEN PERFORM pg_notify('saltpan_keys', old.id); END IF;
    IF new.state = 'accepted' THEN PERFORM pg_notify('saltpan_keys', new.id); END IF;
    RETURN NULL;
  END $$;
  `,
];

/** Applies the revisions that the database has not had yet. Any number of masters may do so at once. */
export async function revise(db: Database): Promise<void> {
  const pending = REVISIONS.map(
    (step, index) =>
      `IF (SELECT number FROM revision) = ${index} THEN ${step} UPDATE revision SET number = ${index + 1}; END IF;`,
  );
  const [[exists] = []] = await db.rows<[boolean]>("SELECT to_regclass('saltpan.revision') NOTNULL");
  if (exists && (await db.rows('SELECT FROM revision WHERE number >= $1', REVISIONS.length)).length > 0) return;
  await db.write([
    `DO $revision$ BEGIN
       CREATE TABLE IF NOT EXISTS revision AS SELECT 0 AS number;
       ${pending.join('\n')}
     END $revision$`,
  ]);
}
