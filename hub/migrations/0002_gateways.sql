-- A gateway whose inventory supplies its devices. The model is for those with none of their own.
CREATE TABLE trusted_gateways (
    id text PRIMARY KEY CHECK (id ~ '^[^:]+$'),
    tenant text NOT NULL CHECK (tenant ~ '^[^:]+$'),
    model text REFERENCES models ON UPDATE CASCADE
);

CREATE TRIGGER revise AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON trusted_gateways
    EXECUTE FUNCTION revise_catalog();

-- A null leaves what the inventory says.
ALTER TABLE devices ADD name text, ADD groups text[];
ALTER TABLE model_points ADD enabled boolean;
CREATE INDEX ON devices (tenant);
