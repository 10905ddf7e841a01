# Two hosts on one queue, with Temporal, an S3 server and a trace viewer. docs/deployment.md says how to start it.
name: riser

x-host: &host
  build:
    context: .
  init: true
  restart: unless-stopped
  # The project is in the image, so it is read-only with the rest.
  read_only: true
  tmpfs: [/tmp]
  networks: [default, store]
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']
  stop_grace_period: 30s
  environment:
    RISER_TOKEN: ${RISER_TOKEN:?Set RISER_TOKEN in .env}
    RISER_CALL_TOKEN: ${RISER_CALL_TOKEN:-}
    BACKPLANE_TEMPORAL_ENCRYPTION_KEY: ${BACKPLANE_TEMPORAL_ENCRYPTION_KEY:-}
    BACKPLANE_TEMPORAL_ENCRYPTION_PREVIOUS: ${BACKPLANE_TEMPORAL_ENCRYPTION_PREVIOUS:-}
    RISER_STORE: s3://riser
    AWS_ENDPOINT_URL: http://store:8333
    AWS_ACCESS_KEY_ID: riser
    AWS_SECRET_ACCESS_KEY: &store-secret ${STORE_SECRET:?Set STORE_SECRET in .env}
    TEMPORAL_ADDRESS: temporal:7233
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://jaeger:4318/v1/traces
  depends_on:
    temporal-namespace: { condition: service_completed_successfully }
    store-bucket: { condition: service_completed_successfully }

x-tools: &tools
  image: temporalio/admin-tools:${TEMPORAL_VERSION:-1.31.4}
  restart: on-failure:10
  entrypoint: [sh, -euc]

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 60s

services:
  host-a:
    <<: *host
    ports: ['127.0.0.1:7400:7400', '127.0.0.1:7401:7401']
    volumes: ['state:/riser/state']

  host-b:
    <<: *host
    ports: ['127.0.0.1:7410:7400', '127.0.0.1:7411:7401']
    volumes: ['state-b:/riser/state']

  # Only its S3 port asks for a key, so its other parts listen on the container's loopback.
  store:
    image: &seaweedfs chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command:
      - server
      - -s3
      - -ip=127.0.0.1
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -master.volumePreallocate=false
      - -master.telemetry=false
      - -volume.preStopSeconds=0
    environment:
      AWS_ACCESS_KEY_ID: riser
      AWS_SECRET_ACCESS_KEY: *store-secret
    volumes: ['store:/data']
    networks: [store]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, 'http://127.0.0.1:8333/healthz']

  store-bucket:
    image: *seaweedfs
    restart: on-failure:10
    network_mode: service:store
    entrypoint: [sh, -euc]
    command:
      - |
        run() { echo "$$1" | weed shell -master=127.0.0.1:9333; }
        run s3.bucket.list | grep -w riser || run 's3.bucket.create -name riser' | grep 'created bucket'
    depends_on:
      store: { condition: service_healthy }

  postgres:
    image: postgres:16.10-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &database-password ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes: ['database:/var/lib/postgresql/data']
    networks: [database]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]

  # Creates Temporal's two databases, or brings them up to its version.
  temporal-schema:
    <<: *tools
    environment:
      SQL_PASSWORD: *database-password
    command:
      - |
        sql() { temporal-sql-tool --plugin postgres12 --endpoint postgres --port 5432 --user temporal --database "$$@"; }
        prepare() {
          sql "$$1" create-database
          sql "$$1" setup-schema --version 0.0
          sql "$$1" update-schema --schema-dir "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        prepare temporal temporal
        prepare temporal_visibility visibility
    networks: [database]
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    image: temporalio/server:${TEMPORAL_VERSION:-1.31.4}
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: '5432'
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *database-password
      # It is on two networks, and would otherwise listen on only one.
      BIND_ON_IP: 0.0.0.0
      TEMPORAL_BROADCAST_ADDRESS: 127.0.0.1
    configs: [{ source: temporal-settings, target: /etc/temporal/config/dynamicconfig/docker.yaml }]
    ports: ['127.0.0.1:7233:7233']
    networks: [default, database]
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, '7233']

  # A repeated webhook or idempotency key is known only while its run is kept, and senders retry for days.
  temporal-namespace:
    <<: *tools
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      RETENTION: ${TEMPORAL_RETENTION:-720h}
    command:
      - |
        keep() { temporal operator namespace "$$1" --namespace default --retention "$$RETENTION"; }
        keep update || keep create
    depends_on:
      temporal: { condition: service_healthy }

  temporal-ui:
    image: temporalio/ui:2.52.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ['127.0.0.1:8233:8080']
    depends_on:
      temporal: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, 'http://127.0.0.1:8080/']

  jaeger:
    image: jaegertracing/all-in-one:1.74.0
    restart: unless-stopped
    command: [--memory.max-traces=50000]
    ports: ['127.0.0.1:16686:16686']
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, 'http://127.0.0.1:14269/']

configs:
  temporal-settings:
    content: |
      frontend.enableServerVersionCheck: [{ value: false }]
      matching.enableFairness: [{ value: true }]
      matching.enableMigration: [{ value: true }]

networks:
  database:
    internal: true
  store:
    internal: true

volumes:
  database:
  store:
  state:
  state-b:
