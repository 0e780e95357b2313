openapi: 3.1.0
info:
  title: metergate hub
  version: "1"
  description: >
    A token that is limited to a tenant sees only that tenant, and gets 403 if it names another.
    Numbers in values are exact decimals. Answers may gain fields, states and error codes.
security:
  - bearer: []
paths:
  /healthz:
    get:
      summary: Whether the hub answers
      security: []
      responses:
        "200":
          description: It does. If one of its parts dies, the whole process exits.
          content: { application/json: { schema: { $ref: "#/components/schemas/Health" } } }
  /readyz:
    get:
      summary: Whether history is being stored
      security: []
      responses:
        "200":
          description: It is
          content: { application/json: { schema: { $ref: "#/components/schemas/Health" } } }
        "503":
          description: It is not, and the problems say what stands in the way
          content: { application/json: { schema: { $ref: "#/components/schemas/Health" } } }
  /metrics:
    get:
      summary: Figures for Prometheus. Not for a tenant's token.
      responses:
        "200":
          description: Prometheus's text format
          content: { text/plain: { schema: { type: string } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/session:
    get:
      summary: What this token may see and do
      responses:
        "200":
          description: The token's rights, and the timezones of its gateways
          content:
            application/json:
              schema:
                type: object
                required: [name, tenantId, readOnly, control, fleet, tenants, timezone, otherTimezones, billingDays, relaysCommands, replays, version, ts]
                properties:
                  tenantId: { type: [string, "null"], description: If the token is limited to one }
                  tenants: { type: array, items: { type: string } }
                  timezone: { type: string, description: That of most of its gateways }
                  otherTimezones: { type: object, description: "Of the others, by `tenantId:gatewayId`" }
                  billingDays: { type: object, description: "By tenant, the latest `billing_day` of its gateways" }
                  ts: { type: integer, description: "Now, by the hub's clock" }
        default: { $ref: "#/components/responses/Refused" }
  /v1/stream:
    get:
      summary: Live values, as server-sent events
      description: First each device's latest values, then those that are newer. A slow client skips to the newest.
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - { name: deviceId, in: query, schema: { type: array, items: { type: string } } }
        - { name: pointCode, in: query, schema: { type: array, items: { type: string } } }
        - { name: ticket, in: query, description: In place of a token, schema: { type: string } }
      responses:
        "200":
          description: Each event's data is one Update
          content: { text/event-stream: { schema: { $ref: "openapi.yaml#/components/schemas/Update" } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/stream-tickets:
    post:
      summary: A ticket that opens the stream for a minute, for this tenant and these devices
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - { name: deviceId, in: query, schema: { type: array, maxItems: 100, items: { type: string } } }
      responses:
        "200":
          description: The ticket
          content:
            application/json:
              schema:
                type: object
                required: [ticket, expiresTs]
                properties: { ticket: { type: string }, expiresTs: { type: integer } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/devices:
    get:
      summary: The devices, by tenant and id
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - { name: deviceId, in: query, schema: { type: array, maxItems: 1000, items: { type: string } } }
        - { name: gatewayId, in: query, schema: { type: string } }
        - { name: group, in: query, schema: { type: string } }
        - { name: search, in: query, description: "Words that are all in its id, name, gateway, groups or meter numbers", schema: { type: string } }
        - { name: silent, in: query, description: "Only those with no live value within `silentAfterMs`", schema: { const: true } }
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                required: [devices, more]
                properties: { devices: { type: array, items: { $ref: "#/components/schemas/Device" } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/groups:
    get:
      summary: The groups, by name, with how many enabled devices each has
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                required: [groups, more]
                properties: { groups: { type: array, items: { type: object, required: [name, devices] } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/live:
    get:
      summary: Some devices' newest values, once
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - { name: deviceId, in: query, required: true, schema: { type: array, maxItems: 200, items: { type: string } } }
        - { name: point, in: query, schema: { type: array, maxItems: 100, items: { type: string } } }
      responses:
        "200":
          description: The devices that have any
          content:
            application/json:
              schema:
                type: object
                required: [devices]
                properties:
                  devices:
                    type: array
                    items:
                      type: object
                      required: [tenantId, deviceId, points]
                      properties: { points: { type: array, items: { $ref: "#/components/schemas/LivePoint" } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/series:
    get:
      summary: One point's history, reduced for a chart
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - { name: deviceId, in: query, required: true, schema: { type: string } }
        - { name: point, in: query, required: true, schema: { type: string } }
        - $ref: "#/components/parameters/From"
        - $ref: "#/components/parameters/To"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: It needs `from`. `to` is by default now, and `limit` is about how many spans there are, by default 500.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Series"
        default: { $ref: "#/components/responses/Refused" }
  /v1/history:
    get:
      summary: One device's samples, oldest first
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - { name: deviceId, in: query, required: true, schema: { type: string } }
        - { name: point, in: query, schema: { type: array, maxItems: 100, items: { type: string } } }
        - $ref: "#/components/parameters/From"
        - $ref: "#/components/parameters/To"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                required: [samples, more]
                properties: { samples: { type: array, items: { $ref: "#/components/schemas/Sample" } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/events:
    get:
      summary: Events, by default oldest first
      parameters:
        - { name: order, in: query, description: "With it, one answer can have the events of up to 100 tenants.", schema: { const: newest } }
        - $ref: "#/components/parameters/Tenant"
        - { name: deviceId, in: query, schema: { type: string } }
        - { name: event, in: query, schema: { type: array, maxItems: 100, items: { type: string } } }
        - $ref: "#/components/parameters/From"
        - $ref: "#/components/parameters/To"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                required: [events, more]
                properties: { events: { type: array, items: { $ref: "#/components/schemas/Event" } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/consumption:
    get:
      summary: What each device has used, as `metergate report` gives it
      description: It needs `from` and `to`, or `month`. `limit` counts devices. A file is never paged.
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - { name: deviceId, in: query, schema: { type: array, maxItems: 1000, items: { type: string } } }
        - { name: group, in: query, schema: { type: string } }
        - $ref: "#/components/parameters/From"
        - $ref: "#/components/parameters/To"
        - { name: month, in: query, example: 2026-11, schema: { type: string } }
        - { name: step, in: query, schema: { enum: [day, month] } }
        - { name: format, in: query, schema: { enum: [json, csv, xlsx], default: json } }
        - { name: lang, in: query, description: Of a file, schema: { enum: [en, zh], default: en } }
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The rows, and the balances of the main meters among them. Only a page with more after it has `more`.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                required: [rows, balances]
                properties:
                  rows: { type: array, items: { $ref: "#/components/schemas/Row" } }
                  balances: { type: array, items: { type: object, required: [deviceId, point, consumption, subMeters, loss, lossPercent, flags] } }
            text/csv: {}
            application/vnd.openxmlformats-officedocument.spreadsheetml.sheet: {}
        default: { $ref: "#/components/responses/Refused" }
  /v1/consumption/totals:
    get:
      summary: Consumption summed by group
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - { name: group, in: query, schema: { type: string } }
        - $ref: "#/components/parameters/From"
        - $ref: "#/components/parameters/To"
        - { name: month, in: query, example: 2026-11, schema: { type: string } }
      responses:
        "200":
          description: It needs `from` and `to`, or `month`.
          content:
            application/json:
              schema:
                type: object
                required: [totals, flagged, flaggedIds, mainMeters, mainMeterIds]
                properties:
                  totals: { type: array, items: { $ref: "#/components/schemas/Total" } }
                  flagged: { type: integer, description: The devices that have a row with a flag }
                  flaggedIds: { type: array, maxItems: 100, description: Those with no figure come first }
                  mainMeters: { type: integer, description: The devices that have sub-meters }
                  mainMeterIds: { type: array, maxItems: 100 }
        default: { $ref: "#/components/responses/Refused" }
  /v1/dead-letters:
    get:
      summary: The open dead letters, in the order of the DLQ
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - { name: gatewayId, in: query, schema: { type: string } }
        - { name: reason, in: query, schema: { type: array, maxItems: 100, items: { type: string } } }
        - { name: id, in: query, schema: { type: array, maxItems: 100, items: { type: string } } }
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                required: [letters, more]
                properties: { letters: { type: array, items: { $ref: "#/components/schemas/DeadLetter" } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/dead-letters/replay:
    post:
      summary: Store the records of the open letters that now pass, and close those
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - { name: gatewayId, in: query, schema: { type: string } }
        - { name: reason, in: query, schema: { type: array, maxItems: 100, items: { type: string } } }
        - { name: id, in: query, schema: { type: array, maxItems: 100, items: { type: string } } }
      responses:
        "200":
          description: It has ended
          content:
            application/json:
              schema:
                type: object
                required: [letters, written, thinned, stillRefused]
                properties: { stillRefused: { type: object, description: "Letters, by reason" } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/gateways:
    get:
      summary: Each gateway of the catalog, whether it is up, and whether all of its records are here
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - { name: gatewayId, in: query, schema: { type: string } }
        - { name: search, in: query, description: Words that are all in its id or its tenant, schema: { type: string } }
        - { name: problem, in: query, description: "One of `problems`, or `any`", schema: { type: string } }
        - { name: order, in: query, description: The gravest problem first, schema: { const: worst } }
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: By tenant and id, and all of them unless there is a `limit`
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                required: [gateways, gapsComplete, counts, matching, more]
                properties:
                  matching: { type: integer, description: On all pages }
                  counts:
                    type: object
                    description: Of the tenant's gateways, or of all, whatever the other filters
                    required: [total, up, withProblems, problems, devices]
                  gateways: { type: array, items: { $ref: "#/components/schemas/Gateway" } }
                  gapsComplete: { type: boolean, description: "False while the store does not answer, so that gaps may be absent and counts old." }
        default: { $ref: "#/components/responses/Refused" }
  /v1/rollouts:
    get:
      summary: List the rollouts, newest first. The token must have no tenant.
      responses:
        "200":
          description: Each without its gateways
          content: { application/json: { schema: { type: object, required: [rollouts], properties: { rollouts: { type: array, items: { $ref: "#/components/schemas/Rollout" } } } } } }
        default: { $ref: "#/components/responses/Refused" }
    post:
      summary: Begin the rollout of a signed bundle. It needs a fleet token.
      parameters:
        - { name: dryRun, in: query, description: "Begin nothing, and add `changes` to the answer", schema: { type: boolean } }
        - { name: canary, in: query, description: "Gateways' ids, with commas between", schema: { type: string } }
        - { name: waves, in: query, schema: { type: string, default: "10%,50%" } }
        - { name: tolerate, in: query, description: How many may fail after the canary without a pause, schema: { type: integer, default: 0 } }
      requestBody: { required: true, content: { application/zip: {} } }
      responses:
        "200": { description: As it begins, content: { application/json: { schema: { $ref: "#/components/schemas/Rollout" } } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/rollouts/{number}:
    get:
      summary: One rollout, with its gateways
      parameters: [{ name: number, in: path, required: true, schema: { type: integer } }]
      responses:
        "200": { description: As it stands, content: { application/json: { schema: { $ref: "#/components/schemas/Rollout" } } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/rollouts/{number}/{order}:
    post:
      summary: Pause a rollout, resume it, or roll it back. It needs a fleet token.
      parameters:
        - { name: number, in: path, required: true, schema: { type: integer } }
        - { name: order, in: path, required: true, schema: { enum: [pause, resume, rollback] } }
        - { name: retry, in: query, description: "With resume, offer it again to those that have refused it", schema: { type: boolean } }
      responses:
        "200": { description: As it stands, content: { application/json: { schema: { $ref: "#/components/schemas/Rollout" } } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/commands:
    post:
      summary: Relay a command to its device's gateway. One to a gateway's own id needs a fleet token.
      requestBody:
        required: true
        content: { application/json: { schema: { anyOf: [{ $ref: "openapi.yaml#/components/schemas/Command" }, { $ref: "#/components/schemas/GatewayCommand" }] } } }
      responses:
        "200":
          description: It has ended, well or badly
          content: { application/json: { schema: { anyOf: [{ $ref: "openapi.yaml#/components/schemas/Answer" }, { $ref: "#/components/schemas/GatewayAnswer" }] } } }
        "202":
          description: Kafka has it, and there is no result after waitMs or as the hub stops. Its state is sent.
          content: { application/json: { schema: { anyOf: [{ $ref: "openapi.yaml#/components/schemas/Answer" }, { $ref: "#/components/schemas/GatewayAnswer" }] } } }
        default: { $ref: "#/components/responses/Refused" }
    get:
      summary: List commands, newest first
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - { name: deviceId, in: query, schema: { type: string } }
        - { name: before, in: query, description: The last cmdId of the page before, schema: { type: string } }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 1000, default: 200 } }
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [commands, more]
                properties:
                  commands: { type: array, items: { $ref: "#/components/schemas/Task" } }
                  more: { type: boolean }
        default: { $ref: "#/components/responses/Refused" }
  /v1/commands/{cmdId}:
    get:
      summary: Look a command up, on any instance
      parameters:
        - { name: cmdId, in: path, required: true, schema: { type: string } }
        - $ref: "#/components/parameters/Tenant"
        - { name: waitMs, in: query, schema: { type: integer, minimum: 0, maximum: 600000, default: 0 } }
      responses:
        "200":
          description: As it stands
          content: { application/json: { schema: { $ref: "#/components/schemas/Task" } } }
        default: { $ref: "#/components/responses/Refused" }
    delete:
      summary: Ask its gateways to cancel a command
      parameters:
        - { name: cmdId, in: path, required: true, schema: { type: string } }
        - $ref: "#/components/parameters/Tenant"
      responses:
        "200":
          description: It is cancelled. For a bulk command, the results tell on which devices.
          content: { application/json: { schema: { $ref: "#/components/schemas/Task" } } }
        "202":
          description: Kafka has the cancellation, and a gateway has not answered yet
          content: { application/json: { schema: { $ref: "#/components/schemas/Task" } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/commands/{cmdId}/retry:
    post:
      summary: Run a bulk command again, as a new one, on the devices where it has failed
      parameters:
        - { name: cmdId, in: path, required: true, schema: { type: string } }
        - $ref: "#/components/parameters/Tenant"
      requestBody:
        content: { application/json: { schema: { $ref: "openapi.yaml#/components/schemas/Retry" } } }
      responses:
        "200":
          description: The new command has ended
          content: { application/json: { schema: { $ref: "#/components/schemas/Task" } } }
        "202":
          description: It goes on
          content: { application/json: { schema: { $ref: "#/components/schemas/Task" } } }
        default: { $ref: "#/components/responses/Refused" }
webhooks:
  notice:
    post:
      summary: Something needs attention. reference/hub-operation.md describes the signature.
      security: []
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [id, type, ts, tenantId, gatewayId, detail]
              properties:
                type: { enum: [alarm, alarm_cleared, command_unknown, gateway_down, gateway_up, records_missing] }
                deviceId: { type: string }
      responses:
        2XX: { description: It is taken. After any other answer it is sent again. }
components:
  securitySchemes:
    bearer: { type: http, scheme: bearer }
  parameters:
    Tenant: { name: tenantId, in: query, schema: { type: string } }
    From: { name: from, in: query, description: "A date, an RFC 3339 time or Unix ms. A date is its 00:00 at the gateway.", schema: { type: string } }
    To: { name: to, in: query, description: "Like `from`, and not included", schema: { type: string } }
    Limit: { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 10000 } }
    Cursor: { name: cursor, in: query, description: The `next` of the page before, schema: { type: string } }
  responses:
    Refused:
      description: The request was not taken, by the hub or by the gateway. reference/hub-routes.md gives each code's status.
      content:
        application/json:
          schema:
            type: object
            required: [error, message]
            properties:
              error:
                anyOf:
                  - $ref: "openapi.yaml#/components/schemas/Refusal/properties/error"
                  - enum: [several_tenants, too_many_streams, no_command_topic, starting,
                           catalog_unavailable, broker_unavailable, invalid_request, too_many_requests,
                           replay_disabled, store_unavailable, dlq_unavailable, gateway_offline, unknown_gateway,
                         unknown_rollout, no_rollouts, rollout_state, folder_unavailable, unknown_key, bundle_old, bundle_unsigned,
                         bundle_altered, bundle_damaged, bundle_invalid, bundle_path, bundle_too_large]
              message: { type: string }
              messageZh: { type: string, description: "In Chinese, unless a gateway has refused" }
              cmdId: { type: string }
  schemas:
    Health:
      type: object
      required: [ok]
      properties:
        ok: { type: boolean }
        problems:
          description: What the hub keeps failing at. It is absent if nothing. The log has the causes.
          type: array
          items: { type: object, required: [part, cannot, sinceTs] }
    Page:
      type: object
      properties:
        more: { type: boolean, description: "If it is true, ask again with `next`, even after a page that is short or empty." }
        next: { type: string }
    Device:
      type: object
      required: [tenantId, deviceId, gatewayId, name, groups, parent, enabled, protocol, timezone, silentAfterMs, meters, points, actions]
      properties:
        silentAfterMs: { type: integer, description: "Two hours, or three of a sleeper's intervals if that is longer" }
        enabled: { type: boolean, description: "False if its gateway has it disabled, or lists it no more" }
        meters: { type: array, description: As in the inventory }
        points: { type: array, items: { type: object, required: [name], description: "With any unit, type, intervalMs and wrapsAt" } }
    Record:
      type: object
      description: With those of ingestTs, readTs, timeFrom, clock, meterId, ct, pt and assumed that the record has
      required: [sourceTs, gatewayId, runId, seq]
    Sample:
      $ref: "#/components/schemas/Record"
      required: [point, value]
      properties:
        value: { type: [number, boolean, string], description: Not multiplied by ct or pt }
        unit: { type: string }
    Event:
      $ref: "#/components/schemas/Record"
      required: [tenantId, deviceId, event, detail]
    LivePoint:
      type: object
      required: [point, value, sourceTs]
      properties:
        value: { type: [number, boolean, string], description: As the meter gave it }
        unit: { type: string }
        ratio: { type: number, description: If its transformers change it }
        primary: { type: number, description: The value times the ratio }
        beforeRatio: { const: true, description: "It is electrical, and has no standard name to say which ratio applies." }
    Series:
      type: object
      required: [unit, fromTs, toTs, more, beforeRatio, spans, gaps, changes]
      properties:
        more: { type: boolean, description: "It ends early, at `toTs`, after 200,000 stored rows." }
        beforeRatio: { type: boolean, description: "Its values are not multiplied, as a register's never are." }
        spans:
          description: Samples that lie close together. `ts` and `value` are the last one's. These numbers are floats.
          type: array
          items: { type: object, required: [ts, value, min, max] }
        gaps: { type: array, maxItems: 1000, items: { type: object, required: [fromTs, toTs] } }
        changes:
          description: Of the meter or its ratios. `previous` and `current` have meterId, ct and pt.
          type: array
          maxItems: 1000
          items: { type: object, required: [ts, previous, current] }
    Total:
      type: object
      required: [group, point, unit, consumption, known, devices, counted, withoutFigure]
      properties:
        group: { type: [string, "null"], description: It is null for all devices together. }
        consumption: { type: [number, "null"], description: It is null if a counted device has no figure. }
        known: { type: number, description: The sum of the counted devices that have one }
        counted: { type: integer, description: The devices that are not beneath another of the group }
    Row:
      type: object
      required: [deviceId, name, point, unit, fromTs, toTs, consumption, flags, segments]
      properties:
        consumption: { type: [number, "null"], description: Multiplied. It is null if it cannot be known. }
        flags: { type: array, items: { type: string }, description: reference/report.md lists them }
        segments: { type: array, items: { type: object, required: [meterId, fromTs, toTs, opening, closing, ratio, consumption] } }
    DeadLetter:
      type: object
      required: [id, reason, message, ts, topic, partition, offset, key]
    GatewayCommand:
      description: reference/fleet.md has each action's fields
      type: object
      required: [deviceId, action]
      properties:
        deviceId: { type: string, description: The gateway's id }
        action: { enum: [status, doctor, scan, trace, get-config, replay, restart] }
    GatewayAnswer:
      type: object
      required: [cmdId, deviceId, action, state]
      properties:
        action: { enum: [status, doctor, scan, trace, get-config, replay, restart, update] }
        state: { enum: [sent, succeeded, failed] }
        result: { type: object }
    Rollout:
      type: object
      required: [number, title, state, reason, reasonZh, createdTs, by, wave, waves, counts]
      properties:
        state: { enum: [running, paused, done, rolling_back, rolled_back, superseded] }
        wave: { type: integer, description: The last one that is open. The first is the canary. }
        counts: { type: object, required: [waiting, sending, trying, kept, failed, returning, returned] }
        gateways: { type: array, items: { type: object, required: [tenantId, gatewayId, wave, state, online, detail, detailZh] } }
        changes: { type: array, items: { type: object, required: [gatewayIds, isCompared, lines, linesLeftOut, binaries] } }
    Task:
      anyOf:
        - $ref: "#/components/schemas/GatewayAnswer"
        - $ref: "openapi.yaml#/components/schemas/Answer"
        - description: The gateway refused it. It is `unknown` if it may have run on earlier storage.
          type: object
          required: [cmdId, state, error, message]
          properties: { state: { enum: [failed, unknown] } }
    Gateway:
      type: object
      required: [tenantId, gatewayId, state, problems, storedSeq, missing, missingRanges, deadLetters, lastHeartbeatTs, heartbeat, backlog, gaps]
      properties:
        tenantId: { type: string }
        gatewayId: { type: string }
        state: { enum: [up, stopped, down, unknown] }
        problems:
          description: The gravest first
          type: array
          items: { enum: [down, missing, config_refused, stopped, behind, update_failed, dead_letters, devices_offline] }
        storedSeq: { type: [integer, "null"], description: "Up to here, each record is stored, is on the DLQ, or is declared lost" }
        missing: { type: integer, description: "Records that Kafka has acked, that the hub lacks, and that no gap declares" }
        missingRanges:
          description: The latest 100
          type: array
          items: { type: object, required: [runId, fromSeq, toSeq] }
        unavailable: { type: integer, description: "Of the missing, those that the gateway no longer has" }
        unavailableRanges: { type: array, description: The latest 100, items: { type: object, required: [runId, fromSeq, toSeq] } }
        version: { type: [string, "null"] }
        architecture: { type: [string, "null"] }
        configHash: { type: [string, "null"] }
        configError: { type: [string, "null"], description: Why the gateway has refused its file. configErrorZh has it in Chinese. }
        update: { $ref: "openapi.yaml#/components/schemas/Status/properties/update" }
        deadLetters: { type: integer, description: Those that are open }
        lastHeartbeatTs: { type: [integer, "null"], description: "When it was sent, in Unix ms" }
        heartbeat: { type: [object, "null"], description: As the status topic had it }
        backlog: { type: [integer, "null"], description: "Records that waited in the gateway's journal then" }
        gaps:
          description: The latest 100, newest first
          type: array
          items:
            type: object
            required: [runId, seq, sourceTs, fromSeq, toSeq, reason, fromTs, toTs]
