# docker compose up                            one container on SQLite, at port 8000
# docker compose --profile replicas up proxy   PostgreSQL, two replicas and a proxy, at port 8080
#
# Settings and the database password come from the environment or from .env. Without a key the
# containers stop and say what to set. A model file must lie in a volume.

x-settings: &settings
  TEMBR_ADMIN_KEYS: ${TEMBR_ADMIN_KEYS:-}
  TEMBR_ENROL_KEYS: ${TEMBR_ENROL_KEYS:-}
  TEMBR_QUERY_KEYS: ${TEMBR_QUERY_KEYS:-}
  TEMBR_ENCRYPTION_KEY: ${TEMBR_ENCRYPTION_KEY:-}
  TEMBR_NEXT_ENCRYPTION_KEY: ${TEMBR_NEXT_ENCRYPTION_KEY:-}
  TEMBR_OLD_ENCRYPTION_KEY: ${TEMBR_OLD_ENCRYPTION_KEY:-}
  TEMBR_FALSE_ACCEPT_RATE: ${TEMBR_FALSE_ACCEPT_RATE:-}
  TEMBR_MAX_FAILED_ATTEMPTS: ${TEMBR_MAX_FAILED_ATTEMPTS:-}
  TEMBR_HISTORY_DAYS: ${TEMBR_HISTORY_DAYS:-}
  TEMBR_EXPIRE_AFTER_DAYS: ${TEMBR_EXPIRE_AFTER_DAYS:-}
  TEMBR_MODEL: ${TEMBR_MODEL:-}
  TEMBR_MODELS_DIR: ${TEMBR_MODELS_DIR:-}
  TEMBR_WORKERS: ${TEMBR_WORKERS:-}
  TEMBR_PROCESSES: ${TEMBR_PROCESSES:-}
  TEMBR_MAX_CALLS: ${TEMBR_MAX_CALLS:-}
  TEMBR_MAX_QUEUE: ${TEMBR_MAX_QUEUE:-}
  TEMBR_MAX_REQUEST_MB: ${TEMBR_MAX_REQUEST_MB:-}
  TEMBR_MAX_FILES: ${TEMBR_MAX_FILES:-}
  TEMBR_MAX_AUDIO_MINUTES: ${TEMBR_MAX_AUDIO_MINUTES:-}
  TEMBR_UPLOAD_BUDGET_MB: ${TEMBR_UPLOAD_BUDGET_MB:-}
  TEMBR_UPLOAD_TIMEOUT_SECONDS: ${TEMBR_UPLOAD_TIMEOUT_SECONDS:-}

x-tembr: &tembr
  build: .
  restart: unless-stopped
  stop_grace_period: 70s
  cap_drop: [ALL]
  # Large uploads spool here, and so stay off the disk. The upload budget limits their size.
  tmpfs: ["/tmp:mode=1777"]

services:
  tembr:
    <<: *tembr
    environment: *settings
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]

  replica:
    <<: *tembr
    profiles: [replicas]
    deploy:
      replicas: 2
    environment:
      <<: *settings
      TEMBR_DATABASE_URL: postgresql://tembr@postgres/tembr
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    profiles: [replicas]
    restart: unless-stopped
    environment:
      POSTGRES_USER: tembr
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tembr]
      interval: 5s
      retries: 20

  proxy:
    image: nginx:1.28-alpine
    profiles: [replicas]
    restart: unless-stopped
    ports: ["127.0.0.1:8080:80"]
    volumes: ["./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on:
      replica:
        condition: service_healthy

volumes:
  data:
  postgres:
