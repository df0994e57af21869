services:
  app:
    build: .
    ports: ["8000:8000"]
    environment: {PGHOST: db, PGUSER: postgres}
    volumes: [".:/src"]
    depends_on:
      db: {condition: service_healthy}
      cache: {condition: service_healthy}
  db:
    image: postgres
    volumes: ["data:/var/lib/postgresql"]
    healthcheck: {test: pg_isready -h 127.0.0.1, interval: 1s, retries: 100}
  cache:
    image: redis
    healthcheck: {test: [CMD, redis-cli, ping], interval: 1s, retries: 100}
volumes:
  data:
