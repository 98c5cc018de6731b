// Everything that the suite keeps in PostgreSQL. It is a stored format: a later release must open these tables, and
// instances of this release must be able to go on calling these functions.
//
// Each operation is a function, for three reasons. It takes one round trip. Its plans are cached without a named
// statement, which a pooler would break. And PostgreSQL restores `lock_timeout` when the function returns. The
// functions assign the result of `set_config` to a variable, since PERFORM would cost them a whole query.

/** The qualified names of the suite's tables and functions in `schema`, so that `search_path` never matters. */
export function namesIn (schema: string): Names {
  const named = (name: string): string => `"${schema}".coordination_${name}`
  return {
    schema: `"${schema}"`,
    ids: named('ids'),
    steps: named('steps'),
    fences: named('fences'),
    beginStep: named('begin_step'),
    finishStep: named('finish_step'),
    protect: named('protect')
  }
}

export type Names = Record<'schema' | 'ids' | 'steps' | 'fences' | 'beginStep' | 'finishStep' | 'protect', string>

/** A setting that lasts until the transaction ends. It holds the running step's token, or '-' after one has run. */
export const RUNNING_STEP = 'coordination.running_step'

const inMs = (amount: string): string => `clock_timestamp() + ${amount} * interval '1 ms'`

/**
 * Starts a function that takes rows with `statement`, and has these `variables` of its own. The function answers
 * 'overlaps <token>' if a step is running, and 'busy' once it has waited `wait_ms` for a row.
 *
 * PostgreSQL applies `lock_timeout` to each lock by itself, and a row can take two in turn. So a try gets half of the
 * time that is left.
 */
const takingRows = (variables: string, statement: string): string => `LANGUAGE plpgsql SET lock_timeout = 0 AS $$
DECLARE
  running text := current_setting('${RUNNING_STEP}', true);
  deadline timestamptz := ${inMs('wait_ms')};
  left_ms bigint;
  setting text;
  ${variables}
BEGIN
  IF length(running) > 1 THEN RETURN 'overlaps ' || running; END IF;
  LOOP
    left_ms := 1000 * date_part('epoch', deadline - clock_timestamp());
    setting := set_config('lock_timeout', least(greatest(left_ms / 2, 1), 2147483647)::text, true);
    BEGIN
      ${statement.trim()}
      EXIT;
    EXCEPTION WHEN lock_not_available THEN
      IF left_ms < 10 THEN RETURN 'busy'; END IF;
    END;
  END LOOP;`

/** The statements that create whatever is missing. They are safe to run again. */
export function creationSql ({ schema, ids, steps, fences, beginStep, finishStep, protect }: Names): string {
  // An ID gets 1% more than keep, so that the end of a quick step need not write its row again.
  const expiry = inMs('(keep_ms + keep_ms / 100)')
  const prolong = `UPDATE ${ids} SET expires_at = greatest(expires_at, ${expiry}) WHERE id = work_id`
  return `-- CREATE SCHEMA IF NOT EXISTS would need a right on the database even if the schema is there.
DO $$ BEGIN
  IF to_regnamespace('${schema}') IS NULL THEN CREATE SCHEMA ${schema}; END IF;
END $$;

-- One row for each ID. Rivals wait for this row. The fingerprint binds only once the ID has a step.
CREATE TABLE IF NOT EXISTS ${ids} (
  id uuid PRIMARY KEY,
  fingerprint text NOT NULL,
  expires_at timestamptz NOT NULL
);
CREATE INDEX IF NOT EXISTS coordination_ids_expiry ON ${ids} (expires_at);

-- One row for each step that has run. used_by is the last transaction that ran or replayed it.
CREATE TABLE IF NOT EXISTS ${steps} (
  id uuid NOT NULL REFERENCES ${ids} ON DELETE CASCADE,
  name text NOT NULL,
  value text NOT NULL,
  recorded_at timestamptz NOT NULL,
  used_by bigint NOT NULL,
  PRIMARY KEY (id, name)
);

-- One row for each lock, with the highest fence that it has seen. It is disputed if a lower one has come since.
CREATE TABLE IF NOT EXISTS ${fences} (
  id uuid PRIMARY KEY,
  fence bigint NOT NULL,
  disputed boolean NOT NULL,
  expires_at timestamptz NOT NULL
);
CREATE INDEX IF NOT EXISTS coordination_fences_expiry ON ${fences} (expires_at);

-- Takes the ID's row.
-- Answers 'run first', 'run next', 'recorded <value>', 'overlaps <token>', 'repeated', 'reused' or 'busy'.
CREATE OR REPLACE FUNCTION ${beginStep} (
  work_id uuid, step_name text, given_fingerprint text, keep_ms bigint, wait_ms bigint, token text
) RETURNS text ${takingRows('known record; step record;', `
      INSERT INTO ${ids} AS old VALUES (work_id, given_fingerprint, ${expiry})
      ON CONFLICT (id) DO UPDATE SET fingerprint = old.fingerprint
      RETURNING fingerprint, expires_at, xmax = 0 AS is_new INTO known;`)}

  -- A new ID reads no steps, since under SERIALIZABLE that would make it conflict with other IDs.
  IF NOT known.is_new THEN
    IF known.expires_at <= statement_timestamp() THEN DELETE FROM ${steps} WHERE id = work_id; END IF;
    IF NOT EXISTS (SELECT FROM ${steps} WHERE id = work_id) THEN
      UPDATE ${ids} SET fingerprint = given_fingerprint WHERE id = work_id;
    ELSIF known.fingerprint <> given_fingerprint AND known.fingerprint <> '' AND given_fingerprint <> '' THEN
      RETURN 'reused';
    END IF;
    ${prolong};
    SELECT value, used_by INTO step FROM ${steps} WHERE id = work_id AND name = step_name;
    IF step.used_by = txid_current() THEN RETURN 'repeated'; END IF;
    IF FOUND THEN
      UPDATE ${steps} SET used_by = txid_current() WHERE id = work_id AND name = step_name;
      RETURN 'recorded ' || step.value;
    END IF;
  END IF;
  setting := set_config('${RUNNING_STEP}', token, true);
  RETURN CASE WHEN running = '-' THEN 'run next' ELSE 'run first' END;
END $$;

-- Records the running step. Answers 'done', or 'ended' if the transaction has.
CREATE OR REPLACE FUNCTION ${finishStep} (
  work_id uuid, step_name text, keep_ms bigint, step_value text, token text
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  setting text;
BEGIN
  IF current_setting('${RUNNING_STEP}', true) IS DISTINCT FROM token THEN RETURN 'ended'; END IF;
  IF clock_timestamp() > now() + keep_ms / 100 * interval '1 ms' THEN ${prolong}; END IF;
  INSERT INTO ${steps} VALUES (work_id, step_name, step_value, clock_timestamp(), txid_current());
  setting := set_config('${RUNNING_STEP}', '-', true);
  RETURN 'done';
END $$;

-- Takes the locks' rows in one order for everyone, and keeps each for a day.
-- Answers 'clear', 'disputed', 'overlaps <token>' or 'busy'.
CREATE OR REPLACE FUNCTION ${protect} (lock_ids uuid[], lock_fences bigint[], wait_ms bigint)
RETURNS text ${takingRows('any_disputed boolean;', `
      WITH taken AS (
        INSERT INTO ${fences} AS known
        SELECT id, fence, false, clock_timestamp() + interval '24 hours'
        FROM unnest(lock_ids, lock_fences) AS given (id, fence) ORDER BY id
        ON CONFLICT (id) DO UPDATE SET
          fence = greatest(known.fence, excluded.fence),
          disputed = excluded.fence < known.fence OR (excluded.fence = known.fence AND known.disputed),
          expires_at = excluded.expires_at
        RETURNING disputed
      ) SELECT bool_or(disputed) INTO any_disputed FROM taken;`)}
  RETURN CASE WHEN any_disputed THEN 'disputed' ELSE 'clear' END;
END $$;
`
}
