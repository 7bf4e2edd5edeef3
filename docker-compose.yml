# Single-node stacks without security, for trying spladecar on one machine. Ports open on loopback only.
#
#   docker compose up --wait opensearch                          OpenSearch alone, on port 9200
#   SPLADECAR_TOKEN=... docker compose --profile dashboards up   OpenSearch, the sidecar (9280) and Dashboards (5601)
#   SPLADECAR_TOKEN=... docker compose --profile kibana up       Elasticsearch, the sidecar (9280) and Kibana (5601)
#
# SPLADECAR_TOKEN is a secret of your choosing. It guards the sidecar's own routes.
name: spladecar

x-engine: &engine
  ports: ["127.0.0.1:${ENGINE_PORT:-9200}:9200"]
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://localhost:9200/_cluster/health?wait_for_status=yellow"]
    interval: 3s
    retries: 60

x-sidecar: &sidecar
  build: .
  image: spladecar
  ports: ["127.0.0.1:9280:9280"]
  volumes: [models:/models]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

services:
  opensearch:
    <<: *engine
    profiles: [dashboards]
    image: opensearchproject/opensearch:2.19.1
    environment:
      discovery.type: single-node
      DISABLE_SECURITY_PLUGIN: "true"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      OPENSEARCH_JAVA_OPTS: -Xms1g -Xmx1g
    volumes: [opensearch:/usr/share/opensearch/data]

  spladecar-opensearch:
    <<: *sidecar
    profiles: [dashboards]
    depends_on:
      opensearch: {condition: service_healthy}
    environment:
      SPLADECAR_URL: http://opensearch:9200
      SPLADECAR_MODEL:
      SPLADECAR_TOKEN:
      HF_TOKEN:

  dashboards:
    profiles: [dashboards]
    image: opensearchproject/opensearch-dashboards:2.19.1
    depends_on: [spladecar-opensearch]
    ports: ["127.0.0.1:5601:5601"]
    environment:
      OPENSEARCH_HOSTS: '["http://spladecar-opensearch:9280"]'
      DISABLE_SECURITY_DASHBOARDS_PLUGIN: "true"

  elasticsearch:
    <<: *engine
    profiles: [kibana]
    image: elasticsearch:8.19.6
    environment:
      discovery.type: single-node
      xpack.security.enabled: "false"
      ES_JAVA_OPTS: -Xms1g -Xmx1g
    volumes: [elasticsearch:/usr/share/elasticsearch/data]

  spladecar-elasticsearch:
    <<: *sidecar
    profiles: [kibana]
    depends_on:
      elasticsearch: {condition: service_healthy}
    environment:
      SPLADECAR_URL: http://elasticsearch:9200
      SPLADECAR_MODEL:
      SPLADECAR_TOKEN:
      HF_TOKEN:

  kibana:
    profiles: [kibana]
    image: kibana:8.19.6
    depends_on: [spladecar-elasticsearch]
    ports: ["127.0.0.1:5601:5601"]
    environment:
      ELASTICSEARCH_HOSTS: http://spladecar-elasticsearch:9280

volumes:
  elasticsearch:
  opensearch:
  models:
