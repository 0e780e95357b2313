-- Times are Unix ms, and each body is JSON. A row's key is its first five columns.
CREATE TABLE history_notes (
    tenant text COLLATE "C",
    device text COLLATE "C",
    ts bigint,
    name text COLLATE "C",
    slot integer,
    body text NOT NULL,
    PRIMARY KEY (tenant, device, ts, name, slot)
);
CREATE TABLE history_closings (LIKE history_notes INCLUDING ALL);
CREATE TABLE history_gaps (LIKE history_notes INCLUDING ALL);
CREATE TABLE history_events (LIKE history_notes INCLUDING ALL);
CREATE INDEX ON history_events (tenant, ts);

-- The samples are partitioned by time: by TimescaleDB if the database has it, and else by the hub.
DO $$
DECLARE
    timescale regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'timescaledb');
    samples text;
BEGIN
    FOREACH samples IN ARRAY '{history_polls, history_frozen}'::text[] LOOP
        EXECUTE format(
            'CREATE TABLE %I (tenant text COLLATE "C", device text COLLATE "C", ts bigint,
                name text COLLATE "C", slot integer, body jsonb NOT NULL,
                PRIMARY KEY (tenant, device, ts, name, slot)) %s',
            samples, CASE WHEN timescale IS NULL THEN 'PARTITION BY RANGE (ts)' END);
        IF timescale IS NOT NULL THEN
            EXECUTE format(
                'SELECT %s.create_hypertable(%L, ''ts'', chunk_time_interval => 604800000,
                    create_default_indexes => false)', timescale, samples);
        END IF;
    END LOOP;
END $$;

CREATE VIEW samples AS
SELECT tenant, device, point.key AS point, ts,
       coalesce(point.value ->> 0, point.value ->> 2) AS value,
       point.value ->> 1 AS unit, body -> 'record' AS record
FROM (TABLE history_polls UNION ALL TABLE history_frozen) AS stored,
     jsonb_each(body -> 'points') AS point
WHERE body #>> '{record,clock}' IS DISTINCT FROM 'void'
