# An ordinary stack, with nothing in it for Tenure. engine.sh makes the images.
name: notes

services:
  db:
    image: localhost/postgres
    restart: unless-stopped
    environment:
      POSTGRES_DB: notes
    volumes:
      - pgdata:/var/lib/postgresql/data
    networks: [back]
    healthcheck:
      test: ["CMD-SHELL", "pg_isready -h 127.0.0.1 -U postgres -d $$POSTGRES_DB"]
      interval: 2s
      retries: 30

  migrate:
    image: localhost/postgres
    entrypoint: [psql, -h, db, -U, postgres, -d, notes, -v, ON_ERROR_STOP=1]
    command: [-f, /migrations/001.sql]
    restart: "no"
    volumes:
      - ./migrations:/migrations:ro
    networks: [back]
    depends_on:
      db:
        condition: service_healthy

  cache:
    image: localhost/redis
    command: --appendonly yes --appendfsync always --protected-mode no
    networks: [back]
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep PONG"]
      interval: 2s

  web:
    build: ./web
    restart: always
    init: true
    environment:
      DATABASE_URL: postgres://postgres@db/notes
      GREETING: ${GREETING:-hello}
    networks: [front, back]
    depends_on:
      db:
        condition: service_healthy
      cache:
        condition: service_healthy
      migrate:
        condition: service_completed_successfully

  proxy:
    image: localhost/nginx
    stop_signal: SIGQUIT
    ports:
      - "127.0.0.1:8080:80"
    volumes:
      - ./nginx.conf:/etc/nginx/nginx.conf:ro
    networks: [front]
    depends_on: [web]

  wipe:
    image: localhost/postgres
    entrypoint: [psql, -h, db, -U, postgres, -d, notes, -c, DROP TABLE notes]
    profiles: [tools]
    networks: [back]

networks:
  front:
  back:

volumes:
  pgdata:
