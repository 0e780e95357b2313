CREATE TABLE models (
    name text PRIMARY KEY
);

CREATE TABLE model_points (
    model text NOT NULL REFERENCES models ON UPDATE CASCADE ON DELETE CASCADE,
    point text NOT NULL,
    type text NOT NULL CHECK (type IN ('double', 'long', 'boolean', 'string')),
    unit text,
    -- Null stores every sample.
    sample_interval interval,
    PRIMARY KEY (model, point)
);

CREATE TABLE devices (
    id text NOT NULL CHECK (id ~ '^[^:]+$'),
    tenant text NOT NULL CHECK (tenant ~ '^[^:]+$'),
    gateway text NOT NULL CHECK (gateway ~ '^[^:]+$'),
    model text REFERENCES models ON UPDATE CASCADE,
    PRIMARY KEY (id, tenant)
);

-- A null leaves the model's setting as it is.
CREATE TABLE device_overrides (
    device text NOT NULL,
    tenant text NOT NULL,
    point text NOT NULL,
    enabled boolean,
    unit text,
    sample_interval interval,
    PRIMARY KEY (device, tenant, point),
    FOREIGN KEY (device, tenant) REFERENCES devices ON UPDATE CASCADE ON DELETE CASCADE
);

-- The hubs cache by this. It is random, so that a restored backup never repeats one.
CREATE TABLE catalog_revision (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    revision uuid NOT NULL DEFAULT gen_random_uuid()
);
INSERT INTO catalog_revision DEFAULT VALUES;

CREATE FUNCTION revise_catalog() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE catalog_revision SET revision = DEFAULT;
    RETURN NULL;
END $$;

CREATE TRIGGER revise AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON model_points
    EXECUTE FUNCTION revise_catalog();
CREATE TRIGGER revise AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON devices
    EXECUTE FUNCTION revise_catalog();
CREATE TRIGGER revise AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON device_overrides
    EXECUTE FUNCTION revise_catalog();
