openapi: 3.1.0
info:
  title: metergate agent
  version: "1"
  description: >
    Served on agent.sock in data_dir without a token, and on [http] listen with one.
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
    Refusal:
      type: object
      required: [error, message]
      properties:
        error:
          enum: [invalid_command, unsupported, unknown_point, not_writable, invalid_value, out_of_range,
                 unauthorized, forbidden, not_found, other_gateway, unknown_device, unknown_command,
                 method_not_allowed, device_offline, cmd_id_conflict, clock_unsynced, config_refused, not_cancellable,
                 too_large, queue_full, task_list_full, stopping, journal_unavailable,
                 control_disabled, superseded, unexpected_count, nothing_to_retry]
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
