openapi: 3.1.0
info:
  title: metergate agent
  version: "1"
  description: >
    Served on agent.sock in data_dir without a token, and on [http] listen with one.
    With Accept-Language zh or en, errors and results are in that language, and items have amounts.
    With "Prefer: return=minimal", a bulk command has no results, and a report only main totals.
    Numbers in values are exact decimals. Answers may gain fields, states and error codes.
security:
  - bearer: []
paths:
  /healthz:
    get:
      summary: Whether the agent answers
      security: []
      responses:
        "200":
          description: It does
          content:
            application/json:
              schema: { type: object, required: [ok], properties: { ok: { const: true } } }
  /v1/status:
    get:
      summary: The journal, the uplink and the devices
      responses:
        "200":
          description: As `metergate status --json` gives it
          content: { application/json: { schema: { $ref: "#/components/schemas/Status" } } }
        "401": { $ref: "#/components/responses/Refused" }
  /v1/overview:
    get:
      summary: The status, in a size that does not grow with the devices
      responses:
        "200":
          description: With the first 30 devices that have a problem
          content: { application/json: { schema: { $ref: "#/components/schemas/Overview" } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/devices:
    get:
      summary: Every running device, with its state and its main value
      responses:
        "200":
          description: In no particular order
          content:
            application/json:
              schema:
                type: object
                required: [devices]
                properties:
                  devices: { type: array, items: { $ref: "#/components/schemas/Device" } }
        default: { $ref: "#/components/responses/Refused" }
    post:
      summary: Add devices or terminals, given as TOML without variables. It needs config_token.
      parameters:
        - { name: digest, in: query, description: That of the answer which showed the change. It makes the change., schema: { type: string } }
      requestBody: { required: true, content: { application/octet-stream: {} } }
      responses:
        "200":
          description: What would change, or has changed
          content: { application/json: { schema: { $ref: "#/components/schemas/Proposal" } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/devices/{deviceId}/history:
    get:
      summary: One point's past values, from the journal
      parameters:
        - { name: deviceId, in: path, required: true, schema: { type: string } }
        - { name: point, in: query, required: true, schema: { type: string } }
        - { name: fromTs, in: query, required: true, schema: { type: integer } }
        - { name: stepMs, in: query, required: true, description: At most 2000 steps until now, schema: { type: integer } }
        - { name: before, in: query, description: The `next` of the page before, schema: { type: integer } }
      responses:
        "200":
          description: The last value of each step, multiplied by the ratios of its time
          content:
            application/json:
              schema:
                type: object
                required: [samples, next]
                properties:
                  samples: { type: array, items: { type: array, prefixItems: [{ type: integer }, { type: number }] } }
                  next: { $ref: "#/components/schemas/Next" }
        default: { $ref: "#/components/responses/Refused" }
  /v1/devices/{deviceId}/days:
    get:
      summary: What it has used on each of the last 31 days
      parameters:
        - { name: deviceId, in: path, required: true, schema: { type: string } }
      responses:
        "200":
          description: As `metergate report --step day --json` gives it
          content: { application/json: { schema: { $ref: "#/components/schemas/Report" } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/events:
    get:
      summary: Events from the journal, newest first, without inventories
      parameters:
        - { name: deviceId, in: query, schema: { type: string } }
        - { name: before, in: query, description: The `next` of the page before, schema: { type: integer } }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 1000, default: 100 } }
      responses:
        "200":
          description: A page, which may be empty although there are older events
          content:
            application/json:
              schema:
                type: object
                required: [events, next]
                properties:
                  events: { type: array, items: { type: object, required: [seq, sourceTs, deviceId, event, detail] } }
                  next: { $ref: "#/components/schemas/Next" }
        default: { $ref: "#/components/responses/Refused" }
  /v1/report:
    get:
      summary: A month's consumption
      parameters:
        - { name: month, in: query, required: true, description: Such as 2026-11, schema: { type: string } }
        - { name: group, in: query, schema: { type: string } }
        - { name: format, in: query, schema: { enum: [csv, xlsx] } }
      responses:
        "200":
          description: As `metergate report` gives it. Without a format, it is JSON.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Report" } }
            text/csv: {}
            application/vnd.openxmlformats-officedocument.spreadsheetml.sheet: {}
        default: { $ref: "#/components/responses/Refused" }
  /v1/ledger:
    get:
      summary: The configured devices as a ledger
      parameters:
        - { name: format, in: query, required: true, schema: { enum: [csv, xlsx] } }
      responses:
        "200":
          description: As `metergate ledger` writes it
          content:
            text/csv: {}
            application/vnd.openxmlformats-officedocument.spreadsheetml.sheet: {}
        default: { $ref: "#/components/responses/Refused" }
    post:
      summary: Replace the devices by a ledger of at most 8 MiB. It needs config_token.
      parameters:
        - { name: name, in: query, description: What problems call the file, schema: { type: string } }
        - { name: encoding, in: query, schema: { type: string } }
        - { name: sheet, in: query, schema: { type: string } }
        - { name: digest, in: query, description: That of the answer which showed the change. It makes the change., schema: { type: string } }
      requestBody: { required: true, content: { application/octet-stream: {} } }
      responses:
        "200":
          description: What would change, or has changed
          content: { application/json: { schema: { $ref: "#/components/schemas/Proposal" } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/doctor:
    post:
      summary: Run the checks. It is not for read_token.
      responses:
        "200":
          description: Each `check`, and then `end`
          content: { application/x-ndjson: { schema: { $ref: "#/components/schemas/Line" } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/bundle:
    post:
      summary: Run the checks, and give the support bundle. It is not for read_token.
      responses:
        "200":
          description: As `metergate doctor --bundle` writes it
          content: { application/json: { schema: { type: object, required: [checks, status] } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/links/{link}/scan:
    post:
      summary: Search a link for devices. It is not for read_token.
      parameters:
        - { name: link, in: path, required: true, schema: { type: string } }
        - { name: addresses, in: query, description: "Such as 1-20,100", schema: { type: string } }
        - { name: timeoutMs, in: query, schema: { type: integer, minimum: 10, maximum: 60000 } }
        - { name: allSpeeds, in: query, schema: { type: boolean } }
      responses:
        "200":
          description: "`progress`, `found`, `garbled`, `advice` and `toml` as they come, and then `end`"
          content: { application/x-ndjson: { schema: { $ref: "#/components/schemas/Line" } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/links/{link}/frames:
    get:
      summary: A link's frames from now on, without passwords. It is not for read_token.
      parameters:
        - { name: link, in: path, required: true, schema: { type: string } }
        - { name: deviceId, in: query, description: Leaves out those that have another's address, schema: { type: string } }
      responses:
        "200":
          description: "Each `frame`, and how many were `missed` by a slow caller"
          content: { application/x-ndjson: { schema: { $ref: "#/components/schemas/Line" } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/devices/{deviceId}:
    get:
      summary: A device's state and latest values, without asking it
      parameters:
        - { name: deviceId, in: path, required: true, schema: { type: string } }
      responses:
        "200":
          description: Its shadow. Values are kept from the agent's start on.
          content: { application/json: { schema: { $ref: "#/components/schemas/Shadow" } } }
        "400": { $ref: "#/components/responses/Refused" }
        "401": { $ref: "#/components/responses/Refused" }
        "404": { $ref: "#/components/responses/Refused" }
  /v1/stream:
    get:
      summary: Live values, as server-sent events
      description: >
        First each device's latest values, then those that are newer, at most four times a second.
        A slow client skips to the newest. Deadbands do not apply. A reload ends the stream.
      parameters:
        - { name: deviceId, in: query, schema: { type: string } }
      responses:
        "200":
          description: Each event's data is one Update
          content: { text/event-stream: { schema: { $ref: "#/components/schemas/Update" } } }
        "400": { $ref: "#/components/responses/Refused" }
        "401": { $ref: "#/components/responses/Refused" }
        "404": { $ref: "#/components/responses/Refused" }
  /metrics:
    get:
      summary: Figures for Prometheus, with no label for a device or a point
      responses:
        "200":
          description: Prometheus's text format
          content: { text/plain: { schema: { type: string } } }
        "401": { $ref: "#/components/responses/Refused" }
  /v1/commands:
    post:
      summary: Run a command
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/Command" } } }
      responses:
        "200":
          description: It has ended, well or badly
          content: { application/json: { schema: { $ref: "#/components/schemas/Answer" } } }
        "202":
          description: It is on disk and goes on, after waitMs or as the agent stops
          content: { application/json: { schema: { $ref: "#/components/schemas/Answer" } } }
        "400": { $ref: "#/components/responses/Refused" }
        "401": { $ref: "#/components/responses/Refused" }
        "403": { $ref: "#/components/responses/Refused" }
        "404": { $ref: "#/components/responses/Refused" }
        "409": { $ref: "#/components/responses/Refused" }
        "413": { $ref: "#/components/responses/Refused" }
        "429": { $ref: "#/components/responses/Refused" }
        "503": { $ref: "#/components/responses/Refused" }
    get:
      summary: List commands, newest first
      parameters:
        - { name: deviceId, in: query, schema: { type: string } }
        - { name: before, in: query, description: The last cmdId of the page before, schema: { type: string } }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 1000, default: 200 } }
      responses:
        "200":
          description: A page, which also ends at 4 MiB
          content:
            application/json:
              schema:
                type: object
                required: [commands, more]
                properties:
                  commands: { type: array, items: { $ref: "#/components/schemas/Answer" } }
                  more: { type: boolean }
        "400": { $ref: "#/components/responses/Refused" }
        "401": { $ref: "#/components/responses/Refused" }
        "404": { $ref: "#/components/responses/Refused" }
        "503": { $ref: "#/components/responses/Refused" }
  /v1/commands/{cmdId}:
    parameters:
      - { name: cmdId, in: path, required: true, schema: { type: string } }
    get:
      summary: Look a command up
      parameters:
        - name: waitMs
          in: query
          description: How long to wait for it to end
          schema: { type: integer, minimum: 0, maximum: 600000, default: 0 }
      responses:
        "200":
          description: As it stands
          content: { application/json: { schema: { $ref: "#/components/schemas/Answer" } } }
        "400": { $ref: "#/components/responses/Refused" }
        "401": { $ref: "#/components/responses/Refused" }
        "404": { $ref: "#/components/responses/Refused" }
        "503": { $ref: "#/components/responses/Refused" }
    delete:
      summary: Cancel a read, or a change that has not started
      responses:
        "200":
          description: It is cancelled. For a bulk command, the results tell on which devices.
          content: { application/json: { schema: { $ref: "#/components/schemas/Answer" } } }
        "400": { $ref: "#/components/responses/Refused" }
        "401": { $ref: "#/components/responses/Refused" }
        "403": { $ref: "#/components/responses/Refused" }
        "404": { $ref: "#/components/responses/Refused" }
        "409": { $ref: "#/components/responses/Refused" }
        "503": { $ref: "#/components/responses/Refused" }
  /v1/commands/{cmdId}/results:
    get:
      summary: Some of a bulk command's results
      parameters:
        - { name: cmdId, in: path, required: true, schema: { type: string } }
        - { name: offset, in: query, schema: { type: integer, minimum: 0 } }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 1000, default: 200 } }
        - { name: unsuccessful, in: query, description: Only those that have ended without success, schema: { type: boolean } }
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [results, more]
                properties:
                  results: { type: array, items: { $ref: "#/components/schemas/Answer" } }
                  more: { type: boolean }
        default: { $ref: "#/components/responses/Refused" }
  /v1/commands/{cmdId}/retry:
    post:
      summary: Run a bulk command again, as a new one, on the devices where it has failed
      parameters:
        - { name: cmdId, in: path, required: true, schema: { type: string } }
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/Retry" } } }
      responses:
        "200":
          description: The new command has ended
          content: { application/json: { schema: { $ref: "#/components/schemas/Answer" } } }
        "202":
          description: It goes on
          content: { application/json: { schema: { $ref: "#/components/schemas/Answer" } } }
        "400": { $ref: "#/components/responses/Refused" }
        "401": { $ref: "#/components/responses/Refused" }
        "403": { $ref: "#/components/responses/Refused" }
        "404": { $ref: "#/components/responses/Refused" }
        "409": { $ref: "#/components/responses/Refused" }
        "413": { $ref: "#/components/responses/Refused" }
        "429": { $ref: "#/components/responses/Refused" }
        "503": { $ref: "#/components/responses/Refused" }
components:
  securitySchemes:
    bearer: { type: http, scheme: bearer }
  responses:
    Refused:
      description: The request was not taken. commands.md gives each code's status.
      content: { application/json: { schema: { $ref: "#/components/schemas/Refusal" } } }
  schemas:
    Name: { type: string, minLength: 1, maxLength: 128, description: At most 128 bytes }
    Action: { enum: [read, write, set-clock, downlink, refetch, relay, valve, set-tariff, freeze, passthrough, archive] }
    Value: { type: [number, boolean, string] }
    Values: { type: object, additionalProperties: { $ref: "#/components/schemas/Value" } }
    Command:
      type: object
      description: It has one of deviceId, deviceIds, group and all.
      required: [action]
      additionalProperties: false
      properties:
        cmdId: { $ref: "#/components/schemas/Name" }
        deviceId: { $ref: "#/components/schemas/Name" }
        deviceIds: { type: array, minItems: 1, uniqueItems: true, items: { $ref: "#/components/schemas/Name" } }
        group: { $ref: "#/components/schemas/Name" }
        all: { type: boolean, description: Every device but the terminals themselves }
        expect: { type: integer, description: The number of devices. A bulk trip needs it. So does a bulk close of valves. }
        action: { $ref: "#/components/schemas/Action" }
        items: { type: array, maxItems: 256, items: { $ref: "#/components/schemas/Name" } }
        values: { $ref: "#/components/schemas/Values" }
        port: { type: integer, minimum: 1, maximum: 223 }
        hex: { type: string }
        confirmed: { type: boolean, default: true }
        repeatable: { type: boolean, default: false }
        fromTs: { type: integer, description: "For refetch, in Unix ms" }
        to: { enum: [trip, close, keep-power, release, open, show, diff, apply] }
        replace: { type: boolean, default: false }
        dryRun: { type: boolean, default: false }
        by: { $ref: "#/components/schemas/Name" }
        issuedTs: { type: integer, description: Unix ms }
        withoutControl: { type: boolean, description: The sender passes it on for a caller who may not use control. }
        waitMs: { type: integer, minimum: 0, maximum: 600000, default: 30000 }
        ttlMs: { type: integer, minimum: 1, maximum: 604800000 }
        whenOnline: { type: boolean, default: false }
        tenantId: { type: string }
        gatewayId: { type: string }
        expiresAt: { type: integer, description: Unix ms }
    Retry:
      type: object
      additionalProperties: false
      properties:
        waitMs: { type: integer, minimum: 0, maximum: 600000, default: 30000 }
        by: { $ref: "#/components/schemas/Name" }
    Answer:
      type: object
      required: [cmdId, action, state, items, acceptedTs]
      oneOf: [{ required: [deviceId] }, { required: [progress] }]
      properties:
        cmdId: { type: string }
        deviceId: { type: string }
        action: { $ref: "#/components/schemas/Action" }
        state: { enum: [queued, running, sent, succeeded, partial, failed, expired, cancelled, unknown] }
        items: { type: array, items: { $ref: "#/components/schemas/Item" } }
        error: { type: string }
        message: { type: string }
        acceptedTs: { type: integer }
        finishedTs: { type: integer }
        to: { enum: [trip, close, keep-power, release, open] }
        partOf: { type: string, description: The cmdId of its bulk command }
        progress:
          type: object
          description: Of a bulk command, in devices
          required: [total, ended, succeeded, unknown]
          additionalProperties: { type: integer }
        results: { type: array, items: { $ref: "#/components/schemas/Answer" } }
    Item:
      type: object
      required: [item, ok, text]
      properties:
        item: { type: string }
        ok: { type: boolean }
        error:
          enum: [timeout, bad_reply, link_lost, internal, interrupted, denied, no_data, unsupported,
                 link_down, config_refused, device_offline, clock_unsynced, journal_unavailable, not_run,
                 clock_too_far_off, near_midnight, once_per_day, not_confirmed,
                 no_receipt, unconfirmed, undeliverable, expired, unreachable, password_refused,
                 keep_power, still_closed, still_open, awaiting_button, not_applied, valve_fault, archive_differs]
        text: { type: string }
        lines: { type: array, items: { type: string } }
        before: { $ref: "#/components/schemas/Values" }
        values: { $ref: "#/components/schemas/Values" }
        sourceTs: { type: integer }
        ageMs: { type: integer, description: Of values that a sleeper reported earlier. }
        amounts:
          type: object
          description: The values of its text, and the rest of that text
          required: [rows]
          properties:
            rows: { type: array, items: { $ref: "#/components/schemas/Amount" } }
            remark: { type: string }
    Amount:
      type: object
      required: [point, value]
      properties:
        point: { type: string }
        value: { $ref: "#/components/schemas/Value" }
        unit: { type: string }
        multiplied: { type: boolean, description: By CT and PT. It is absent where no ratio applies. }
        sourceTs: { type: integer }
    Next:
      type: [integer, "null"]
      description: A request searches for about 1 s. Unless this is null, there are older records.
    Line:
      type: object
      description: One to a line, with one key. Empty lines keep the connection alive.
      maxProperties: 1
    Report:
      type: object
      required: [rows, balances]
    Proposal:
      type: object
      required: [problems, notes, changes, file, digest, applied]
      properties:
        problems: { type: array, items: { type: string }, description: With any it cannot be made. }
        notes: { type: array, items: { type: string } }
        changes: { type: array, items: { type: string } }
        file: { type: string, description: Where the devices are written }
        digest: { type: string }
        applied: { type: [object, "null"], description: As `metergate reload --json` gives it }
    Overview:
      $ref: "#/components/schemas/Status"
      description: Its devices are empty.
      required: [version, timezone, billingDay, nowTs, clockSynced, rights, linkIds, groups, counts, lines, problems]
      properties:
        rights: { type: array, items: { enum: [write, control, config] }, description: Of the caller }
        groups: { type: object, additionalProperties: { type: integer } }
        lines: { type: object, description: "By link: how many devices are online, and how many it has" }
        counts:
          type: object
          description: A troubled device is online, and has an error.
          required: [online, troubled, offline, unknown]
        problems: { type: array, items: { $ref: "#/components/schemas/Device" } }
    Refusal:
      type: object
      required: [error, message]
      properties:
        error:
          enum: [invalid_command, unsupported, unknown_point, not_writable, invalid_value, out_of_range,
                 unauthorized, forbidden, not_found, other_gateway, unknown_device, unknown_command,
                 method_not_allowed, device_offline, cmd_id_conflict, clock_unsynced, config_refused, not_cancellable,
                 too_large, queue_full, task_list_full, stopping, journal_unavailable,
                 control_disabled, superseded, unexpected_count, nothing_to_retry,
                 invalid_configuration, configuration_changed, too_many_requests]
        message: { type: string }
        queued: { type: integer }
    Device:
      type: object
      required: [id, link, state, lastSeenTs, queued, lastError]
      properties:
        id: { type: string }
        link: { type: string }
        state: { enum: [unknown, online, offline] }
        lastSeenTs: { type: [integer, "null"] }
        queued: { type: integer }
        lastError: { type: [string, "null"] }
        unreadByTerminal: { const: true, description: It is offline or stale although its terminal answers. }
        name: { type: string, description: This and the next three are not in the status. }
        groups: { type: array, items: { type: string } }
        isTerminal: { const: true }
        main: { $ref: "#/components/schemas/Amount" }
        linkStats:
          type: object
          description: Of its polls since midnight.
          required: [requests, timeouts, garbled, medianMs]
          properties:
            requests: { type: integer }
            timeouts: { type: integer }
            garbled: { type: integer }
            medianMs: { type: [integer, "null"] }
    Shadow:
      type: object
      required: [id, link, state, lastSeenTs, queued, lastError, latest]
      properties:
        id: { type: string }
        link: { type: string }
        state: { $ref: "#/components/schemas/Device/properties/state" }
        lastSeenTs: { type: [integer, "null"] }
        queued: { type: integer }
        lastError: { type: [string, "null"] }
        unreadByTerminal: { $ref: "#/components/schemas/Device/properties/unreadByTerminal" }
        linkStats: { $ref: "#/components/schemas/Device/properties/linkStats" }
        latest:
          type: object
          additionalProperties:
            type: object
            required: [value, sourceTs]
            properties:
              value: { $ref: "#/components/schemas/Value" }
              sourceTs: { type: integer }
        items: { type: array, items: { type: string }, description: What a read can name. }
        amounts: { type: array, items: { $ref: "#/components/schemas/Amount" }, description: The latest values as people are shown them }
        writable: { type: array, items: { type: object, required: [point, unit] } }
        changes: { type: array, items: { type: string }, description: 'Those without values that it takes, such as "relay trip"' }
        meters: { type: array, items: { type: object, required: [fromTs, number, ct, pt, opening, closing] } }
        source: { type: [string, "null"] }
        parent: { type: [string, "null"] }
        ct: { type: [number, "null"] }
        pt: { type: [number, "null"] }
        isPrimary: { type: boolean }
    Update:
      type: object
      required: [tenantId, deviceId, points]
      properties:
        tenantId: { type: string }
        deviceId: { type: string }
        ct: { type: number, description: The values are not multiplied by it. }
        pt: { type: number }
        points:
          type: array
          items:
            type: object
            required: [pointCode, value, sourceTs]
            properties:
              pointCode: { type: string }
              value: { $ref: "#/components/schemas/Value" }
              unit: { type: string }
              sourceTs: { type: integer }
    Status:
      type: object
      required: [gatewayId, running, journal, uplink, devices, unknownTerminals]
      properties:
        gatewayId: { type: string }
        running: { type: boolean }
        language: { enum: [en, zh] }
        configHash: { type: [string, "null"], description: "Of the running configuration, without its secrets." }
        configError: { type: [string, "null"], description: Why the file on disk was refused. }
        configErrorZh: { type: string }
        update:
          description: What is being tried, or how the last try ended. It is null until a bundle has come.
          type: [object, "null"]
          required: [number, state, detail, detailZh, ts, config, binary, drift]
          properties:
            number: { type: integer }
            state: { enum: [receiving, trying, kept, rolled_back, refused] }
            detail: { type: string }
            detailZh: { type: string }
            ts: { type: integer }
            config: { type: [integer, "null"], description: The bundle whose files are in force. }
            binary: { type: [integer, "null"], description: The bundle whose binary is in force. }
            awaitsHub: { const: true, description: The trial waits to hear the hub through new brokers or topics. }
            drift: { type: boolean, description: Those files have been edited on the box. }
        journal:
          type: object
          required: [lastSeq, ackedSeq, backlog, bytes, lastError]
          properties:
            lastSeq: { type: integer }
            ackedSeq: { type: integer }
            backlog: { type: integer }
            bytes: { type: integer }
            lastError: { type: [string, "null"] }
            runId: { type: [string, "null"] }
            hoursLeft: { type: [number, "null"], description: "Of room, were the broker to ack nothing more." }
            unsentGapFrom: { type: [integer, "null"], description: The lowest seq that an unacked gap names. }
        uplink:
          type: object
          required: [state, lastError]
          properties:
            state: { enum: [connecting, up, down] }
            lastError: { type: [string, "null"] }
            drainSeconds: { type: integer, description: While a backlog shrinks. }
            quarantined: { type: integer, description: "Records that the broker has rejected since the start, if any." }
            topicErrors:
              description: By topic, why the status, result or command topic cannot be used.
              type: object
              additionalProperties: { type: string }
        sim:
          description: The traffic with Kafka, both ways, with TCP/IP headers. Absent without Kafka, and before Linux 4.2.
          type: object
          required: [bytes, seconds, monthBytes]
          properties:
            bytes: { type: integer }
            seconds: { type: integer, description: "The time that `bytes` covers: 23 to 24 hours, or less after a start." }
            monthBytes: { type: [integer, "null"], description: 30 days at that rate. Null in the first hour. }
        httpError: { type: string, description: "Why `[http]` cannot listen, if it cannot." }
        notices:
          description: Warnings of the log that need somebody to act, the latest of each key. Absent if there is none.
          type: array
          items:
            type: object
            required: [key, message, fix, count, lastTs]
            properties:
              key: { type: string }
              message: { type: string }
              fix: { type: string }
              count: { type: integer }
              lastTs: { type: integer }
        devices: { type: array, items: { $ref: "#/components/schemas/Device" } }
        links:
          description: Those whose devices are not polled.
          type: array
          items:
            type: object
            required: [id, counts, lastError]
            properties:
              id: { type: string }
              counts: { type: object, additionalProperties: { type: integer } }
              lastError: { type: [string, "null"] }
        buses:
          description: The lines on which one side talks at a time, the busiest first.
          type: array
          items:
            type: object
            required: [links, load]
            properties:
              links: { type: array, items: { type: string } }
              load: { type: number, description: The share of about the last hour for which it was taken. }
        flash:
          description: What was written to the storage of `data_dir`. Absent if that is not known.
          type: object
          required: [dayBytes, seconds, monthBytes, scope]
          properties:
            dayBytes: { type: integer }
            seconds: { type: integer, description: "That `dayBytes` covers: a day, or the time since the start." }
            monthBytes: { type: [integer, "null"], description: In 30 days at that rate. }
            scope: { enum: [device, agent], description: "The partition's count, or the agent's own writes." }
        unknownTerminals:
          description: Terminals and DTUs that have dialled in but are not configured, the latest first.
          type: array
          items:
            type: object
            required: [link, address, peer, lastSeenTs]
            properties:
              link: { type: string }
              address: { type: string, description: "A terminal's address, or a DTU's registration" }
              peer: { type: [string, "null"] }
              lastSeenTs: { type: integer }
