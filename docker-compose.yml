# docs/deployment.md has the first-run steps: a password, settings, a token and an account.
x-oodguard: &oodguard
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file: .env
  environment:
    OODGUARD_DATABASE_URL: postgresql://oodguard@postgres/oodguard
    # Kept out of the URL, where its special characters would need escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    OODGUARD_PUBLIC_URL: ${OODGUARD_PUBLIC_URL:-}
  volumes:
    - data:/data
    # The long form refuses a missing file, where the short one would make a folder of its name.
    - type: bind
      source: ./oodguard.toml
      target: /data/oodguard.toml
      read_only: true

x-service: &service
  <<: *oodguard
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    migrate: {condition: service_completed_successfully}

x-health: &health
  interval: 30s
  timeout: 20s
  start_period: 60s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: oodguard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: the image's first start answers on its socket before it is ready.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, oodguard]
      interval: 5s
      retries: 12

  migrate:
    <<: *oodguard
    command: [database, migrate]
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *service
    command: [serve, --only, api]
    ports: ["${PUBLISH_ON:-127.0.0.1}:8318:8318"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8318/readyz')"]

  worker:
    <<: *service
    command: [worker]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "oodguard status --json | grep -q '\"worker_running\": true'"]

  dashboard:
    <<: *service
    command: [serve, --only, dashboard]
    ports: ["${PUBLISH_ON:-127.0.0.1}:8319:8319"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8319/_stcore/health')"]

volumes:
  data:
  postgres:
