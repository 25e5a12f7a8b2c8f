# docs/guide/operate.md explains this file. Start with: docker/make-env HOST_NAME
name: myopolar

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-myopolar: &myopolar
  <<: *confined
  image: myopolar:local
  pull_policy: never
  init: true
  env_file:
    - path: myopolar.env # the site's own MYOPOLAR_ settings
      required: false
  environment:
    MYOPOLAR_DATABASE_URL: postgresql://myopolar:${POSTGRES_PASSWORD:?run docker/make-env}@postgres:5432/myopolar
    MYOPOLAR_BROKER_URL: redis://:${REDIS_PASSWORD:?run docker/make-env}@redis:6379/0
    MYOPOLAR_DATA_DIR: /var/lib/myopolar
    FORWARDED_ALLOW_IPS: "*" # from outside, only the proxy can reach the API
  volumes:
    - data:/var/lib/myopolar
    - ./docker/authorities:/authorities:ro # apart from docker/certificates, which holds a private key
  networks: [storage, hospital]
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

x-probe: &probe
  interval: 30s
  timeout: 10s
  start_period: 60s
  start_interval: 2s

services:
  postgres:
    <<: *confined
    image: postgres:15-bookworm
    user: postgres
    # A verbose error would quote the row that caused it.
    command: [postgres, -c, log_error_verbosity=terse, -c, shared_buffers=512MB]
    environment:
      POSTGRES_USER: myopolar
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/make-env}
    shm_size: 256mb
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [storage]
    healthcheck:
      <<: *probe
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, myopolar]

  redis:
    <<: *confined
    image: valkey/valkey:9.1 # the fork of Redis that kept the BSD licence
    user: valkey
    # It holds only wake-up messages, so nothing is kept on disk.
    command:
      [valkey-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD:?run docker/make-env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run docker/make-env}
    networks: [storage]
    healthcheck:
      <<: *probe
      test: [CMD, valkey-cli, -e, -p, "6379", ping]

  migrate:
    <<: *myopolar
    # The others use this image. Services that build one tag at once can fail with "already exists".
    build:
      context: .
      dockerfile: docker/Dockerfile
    command: [myopolar, migrate]
    restart: "no"
    networks: [storage]
    depends_on:
      postgres:
        condition: service_healthy

  api:
    <<: *myopolar
    command: [myopolar, serve, --host, 0.0.0.0, --port, "8000"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]

  worker:
    <<: *myopolar
    command: [myopolar, worker]
    healthcheck:
      <<: *probe
      test: [CMD-SHELL, "celery -A myopolar_worker inspect ping --timeout 5 --destination celery@$$(uname -n)"]

  listener:
    <<: *myopolar
    profiles: [dicom] # it has no use until senders are listed
    command: [myopolar, listen, --host, 0.0.0.0, --port, "11112"]
    ports: ["${DICOM_PORT:-11112}:11112"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 11112)).close()"]

  proxy:
    <<: *confined
    image: caddy:2
    user: "10001"
    cap_add: [NET_BIND_SERVICE] # the image's binary carries this capability and needs it to start
    command: [caddy, run, --config, /etc/caddy/Caddyfile]
    environment:
      SITE_NAME: ${SITE_NAME:?run docker/make-env}
      SITE_TLS: ${SITE_TLS:-internal}
      XDG_DATA_HOME: /var/tmp # writable by any user, which the image's /data is not
      XDG_CONFIG_HOME: /var/tmp
    ports: ["${HTTPS_PORT:-443}:8443"]
    volumes:
      - ./docker/Caddyfile:/etc/caddy/Caddyfile:ro
      - ./docker/certificates:/certificates:ro
      - proxy:/var/tmp
    networks: [hospital]
    depends_on:
      api:
        condition: service_healthy
        restart: true # so that an upgrade's Caddyfile is read

networks:
  storage:
    internal: true
  hospital:

volumes:
  data:
  database:
  proxy:
