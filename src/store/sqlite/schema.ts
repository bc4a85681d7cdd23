/** The step at index n takes a database from version n to n + 1. A released step is never edited: add another. */
export const MIGRATIONS: readonly string[] = [
  `
  CREATE TABLE jobs (
    jid TEXT PRIMARY KEY, stored INTEGER NOT NULL, fun TEXT NOT NULL, user TEXT NOT NULL,
    open_ended INTEGER NOT NULL, load BLOB NOT NULL, minions TEXT NOT NULL
  ) STRICT;
  CREATE INDEX jobs_by_age ON jobs (stored);
  CREATE TABLE returns (
    jid TEXT NOT NULL, id TEXT NOT NULL, stored INTEGER NOT NULL, failed INTEGER NOT NULL, load BLOB NOT NULL,
    PRIMARY KEY (jid, id)
  ) STRICT;
  CREATE TABLE waiting (
    id TEXT NOT NULL, jid TEXT NOT NULL, expires INTEGER NOT NULL, delivered INTEGER NOT NULL, caller BLOB NOT NULL,
    PRIMARY KEY (id, jid)
  ) STRICT;
  CREATE INDEX waiting_by_job ON waiting (jid);
  CREATE TABLE minion_data (id TEXT PRIMARY KEY, grains BLOB, pillar BLOB) STRICT;
  CREATE TABLE sightings (id TEXT PRIMARY KEY, last_seen INTEGER NOT NULL, extended INTEGER NOT NULL) STRICT;
  CREATE TABLE mine (id TEXT NOT NULL, fun TEXT NOT NULL, entry BLOB NOT NULL, PRIMARY KEY (id, fun)) STRICT;
  CREATE INDEX mine_by_function ON mine (fun, id);
  CREATE TABLE tokens (hash TEXT PRIMARY KEY, expires INTEGER NOT NULL, data BLOB NOT NULL) STRICT;

  -- A running total, so that checking the size cap reads one row. Each row counts 100 bytes for its keys.
  CREATE TABLE usage (bytes INTEGER NOT NULL) STRICT;
  INSERT INTO usage VALUES (0);
  CREATE TRIGGER job_added AFTER INSERT ON jobs
    BEGIN UPDATE usage SET bytes = bytes + 100 + length(new.load) + length(new.minions); END;
  CREATE TRIGGER job_removed AFTER DELETE ON jobs
    BEGIN UPDATE usage SET bytes = bytes - 100 - length(old.load) - length(old.minions); END;
  CREATE TRIGGER return_added AFTER INSERT ON returns
    BEGIN UPDATE usage SET bytes = bytes + 100 + length(new.load); END;
  CREATE TRIGGER return_removed AFTER DELETE ON returns
    BEGIN UPDATE usage SET bytes = bytes - 100 - length(old.load); END;
  `,
];

/**
 * These steps add only what a release that does not know them can ignore. The table `revision` counts them apart from
 * the version, so that an upgrade can be undone.
 */
export const REVISIONS: readonly string[] = [
  `
  CREATE TABLE join_tokens (
    id TEXT PRIMARY KEY, public_key TEXT NOT NULL, globs TEXT NOT NULL, uses INTEGER NOT NULL, created INTEGER NOT NULL,
    expires INTEGER NOT NULL, user TEXT NOT NULL, revoked INTEGER NOT NULL
  ) STRICT;
  CREATE TABLE join_uses (
    token TEXT NOT NULL, minion TEXT NOT NULL, digest TEXT NOT NULL, finished INTEGER NOT NULL,
    PRIMARY KEY (token, minion, digest)
  ) STRICT;
  CREATE TABLE rotated_keys (
    id TEXT NOT NULL, former TEXT NOT NULL, present TEXT NOT NULL, stored INTEGER NOT NULL, PRIMARY KEY (id, former)
  ) STRICT;
  CREATE TABLE denials (id TEXT PRIMARY KEY, accepted TEXT NOT NULL) STRICT;
  CREATE TABLE master_key_uses (id TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, extended INTEGER NOT NULL) STRICT
  `,
];
