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
          content:
            application/json:
              schema: { type: object, required: [ok], properties: { ok: { const: true } } }
  /metrics:
    get:
      summary: Figures for Prometheus. Not for a tenant's token.
      responses:
        "200":
          description: Prometheus's text format
          content: { text/plain: { schema: { type: string } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/stream:
    get:
      summary: Live values, as server-sent events
      description: First each device's latest values, then those that are newer. A slow client skips to the newest.
      parameters:
        - $ref: "#/components/parameters/Tenant"
        - { name: deviceId, in: query, schema: { type: array, items: { type: string } } }
        - { name: pointCode, in: query, schema: { type: array, items: { type: string } } }
      responses:
        "200":
          description: Each event's data is one Update
          content: { text/event-stream: { schema: { $ref: "openapi.yaml#/components/schemas/Update" } } }
        default: { $ref: "#/components/responses/Refused" }
  /v1/gateways:
    get:
      summary: Each gateway of the catalog, with its last heartbeat, backlog and declared gaps
      parameters:
        - $ref: "#/components/parameters/Tenant"
      responses:
        "200":
          description: By tenant and id
          content:
            application/json:
              schema:
                type: object
                required: [gateways, gapsComplete]
                properties:
                  gateways: { type: array, items: { $ref: "#/components/schemas/Gateway" } }
                  gapsComplete: { type: boolean, description: "False if the store did not answer in 2 s, so that earlier gaps may be absent." }
        default: { $ref: "#/components/responses/Refused" }
  /v1/commands:
    post:
      summary: Relay a command to its device's gateway
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "openapi.yaml#/components/schemas/Command" } } }
      responses:
        "200":
          description: It has ended, well or badly
          content: { application/json: { schema: { $ref: "openapi.yaml#/components/schemas/Answer" } } }
        "202":
          description: Kafka has it, and there is no result after waitMs or as the hub stops. Its state is sent.
          content: { application/json: { schema: { $ref: "openapi.yaml#/components/schemas/Answer" } } }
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
components:
  securitySchemes:
    bearer: { type: http, scheme: bearer }
  parameters:
    Tenant: { name: tenantId, in: query, schema: { type: string } }
  responses:
    Refused:
      description: The request was not taken, by the hub or by the gateway. hub.md gives each code's status.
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
                           catalog_unavailable, broker_unavailable]
              message: { type: string }
              cmdId: { type: string }
  schemas:
    Task:
      anyOf:
        - $ref: "openapi.yaml#/components/schemas/Answer"
        - description: The gateway refused it. It is `unknown` if it may have run on earlier storage.
          type: object
          required: [cmdId, state, error, message]
          properties: { state: { enum: [failed, unknown] } }
    Gateway:
      type: object
      required: [tenantId, gatewayId, lastHeartbeatTs, heartbeat, backlog, gaps]
      properties:
        tenantId: { type: string }
        gatewayId: { type: string }
        lastHeartbeatTs: { type: [integer, "null"], description: "When a hub read it, in Unix ms" }
        heartbeat: { type: [object, "null"], description: As the status topic had it }
        backlog: { type: [integer, "null"], description: "Records that waited in the gateway's journal then" }
        gaps:
          description: The latest 100, newest first
          type: array
          items:
            type: object
            required: [runId, seq, sourceTs, fromSeq, toSeq, reason, fromTs, toTs]
