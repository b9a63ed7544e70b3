# Two sample databases behind writegate, with Prometheus and Grafana. Run ./secrets.sh first.
# An agent's container joins the network "writegate_agents", from which no database can be reached.
name: writegate

services:
  writegate:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      UPSTREAM_PASSWORD: ${UPSTREAM_PASSWORD:?run ./secrets.sh first}
      CODER_PASSWORD: ${CODER_PASSWORD:?run ./secrets.sh first}
      OPERATOR_TOKEN_SHA256: ${OPERATOR_TOKEN_SHA256:?run ./secrets.sh first}
    volumes:
      - ./writegate.yaml:/etc/writegate/writegate.yaml:ro
      - state:/var/lib/writegate
    networks: [agents, databases, monitoring]
    ports: ["127.0.0.1:6543:6543", "127.0.0.1:6544:6544", "127.0.0.1:7878:7878"]
    depends_on:
      postgres: {condition: service_healthy}
      mariadb: {condition: service_healthy}

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: ${ADMIN_PASSWORD:?run ./secrets.sh first}
      UPSTREAM_PASSWORD: ${UPSTREAM_PASSWORD}
    volumes:
      - ./shop.sql:/docker-entrypoint-initdb.d/1-shop.sql:ro
      - ./postgres-account.sql:/docker-entrypoint-initdb.d/2-account.sql:ro
      - postgres:/var/lib/postgresql
    networks: [databases]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 3s
      start_period: 1m

  mariadb:
    image: mariadb:10.11
    restart: unless-stopped
    environment:
      MARIADB_DATABASE: shop
      MARIADB_ROOT_PASSWORD: ${ADMIN_PASSWORD}
      MARIADB_USER: writegate
      MARIADB_PASSWORD: ${UPSTREAM_PASSWORD}
    volumes:
      - ./shop.sql:/docker-entrypoint-initdb.d/1-shop.sql:ro
      - ./mariadb-account.sql:/docker-entrypoint-initdb.d/2-account.sql:ro
      - mariadb:/var/lib/mysql
    networks: [databases]
    healthcheck:
      test: [CMD, healthcheck.sh, --connect, --innodb_initialized]
      interval: 3s
      start_period: 1m

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    networks: [monitoring]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./secrets.sh first}
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/writegate.yml:ro
      - ../grafana:/etc/grafana/dashboards:ro
    networks: [monitoring]
    ports: ["127.0.0.1:3000:3000"]

networks:
  agents:
  databases: {internal: true}
  monitoring:

volumes:
  state:
  postgres:
  mariadb:
  prometheus:
