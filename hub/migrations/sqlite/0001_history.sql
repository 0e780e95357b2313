-- Times are Unix ms, and each body is JSON. A row's key is its first five columns.

-- One row holds a poll's points, so its name is empty.
CREATE TABLE history_polls (
    tenant TEXT, device TEXT, ts INTEGER, name TEXT, slot INTEGER, body TEXT NOT NULL,
    UNIQUE (tenant, device, ts, name, slot)
) STRICT;

CREATE TABLE history_frozen (
    tenant TEXT, device TEXT, ts INTEGER, name TEXT, slot INTEGER, body TEXT NOT NULL,
    PRIMARY KEY (tenant, device, ts, name, slot)
) STRICT, WITHOUT ROWID;

CREATE TABLE history_events (
    tenant TEXT, device TEXT, ts INTEGER, name TEXT, slot INTEGER, body TEXT NOT NULL,
    UNIQUE (tenant, device, ts, name, slot)
) STRICT;
CREATE INDEX history_events_by_time ON history_events (tenant, ts);

CREATE TABLE history_gaps (
    tenant TEXT, device TEXT, ts INTEGER, name TEXT, slot INTEGER, body TEXT NOT NULL,
    PRIMARY KEY (tenant, device, ts, name, slot)
) STRICT, WITHOUT ROWID;

-- Without a rowid, a device's closings lie together.
CREATE TABLE history_closings (
    tenant TEXT, device TEXT, ts INTEGER, name TEXT, slot INTEGER, body TEXT NOT NULL,
    PRIMARY KEY (tenant, device, ts, name, slot)
) STRICT, WITHOUT ROWID;

CREATE TABLE history_notes (
    tenant TEXT, device TEXT, ts INTEGER, name TEXT, slot INTEGER, body TEXT NOT NULL,
    UNIQUE (tenant, device, ts, name, slot)
) STRICT;

CREATE VIEW samples AS
SELECT tenant, device, point.key AS point, ts,
       coalesce(point.value ->> 0, CAST(point.value ->> 2 AS REAL)) AS value,
       point.value ->> 1 AS unit, body -> 'record' AS record
FROM (SELECT * FROM history_polls UNION ALL SELECT * FROM history_frozen),
     json_each(body, '$.points') AS point
WHERE body ->> '$.record.clock' IS NOT 'void';
