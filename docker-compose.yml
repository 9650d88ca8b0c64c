# One node of each engine, without security, on loopback only. For example:
#   docker compose up --wait elasticsearch-8
#   QIDF_TEST_URL=http://127.0.0.1:9208 QIDF_TEST_ENGINE=elasticsearch make test
x-node: &node
  healthcheck:
    test: ["CMD-SHELL", "curl -fs 'http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=1s'"]
    interval: 3s
    retries: 60

x-settings: &settings
  discovery.type: single-node
  cluster.routing.allocation.disk.threshold_enabled: "false"
  script.max_compilations_rate: 10000/1m
  path.repo: /tmp/snapshots

x-elasticsearch: &elasticsearch
  <<: *settings
  xpack.security.enabled: "false"
  ES_JAVA_OPTS: -Xms1g -Xmx1g

x-opensearch: &opensearch
  <<: *settings
  DISABLE_SECURITY_PLUGIN: "true"
  DISABLE_INSTALL_DEMO_CONFIG: "true"
  OPENSEARCH_JAVA_OPTS: -Xms1g -Xmx1g

services:
  elasticsearch-8:
    <<: *node
    image: docker.elastic.co/elasticsearch/elasticsearch:8.19.0
    environment: *elasticsearch
    ports: ["127.0.0.1:9208:9200"]
  elasticsearch-9:
    <<: *node
    image: docker.elastic.co/elasticsearch/elasticsearch:9.1.0
    environment: *elasticsearch
    ports: ["127.0.0.1:9209:9200"]
  opensearch-2:
    <<: *node
    image: opensearchproject/opensearch:2.19.1
    environment: *opensearch
    ports: ["127.0.0.1:9202:9200"]
  opensearch-3:
    <<: *node
    image: opensearchproject/opensearch:3.5.0
    environment: *opensearch
    ports: ["127.0.0.1:9203:9200"]
  # QIDF_INDEX=code docker compose up --wait opensearch-3 gateway
  gateway:
    build: .
    profiles: [gateway]
    command: ["${QIDF_INDEX:-code}"]
    environment:
      QIDF_URL: ${QIDF_GATEWAY_CLUSTER:-http://opensearch-3:9200}
    ports: ["127.0.0.1:9280:9280"]
    volumes: ["lexicons:/var/cache/qidf"]
    # Requests get 25 s to finish.
    stop_grace_period: 30s

volumes:
  lexicons:
