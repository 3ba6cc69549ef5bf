# The whole loop on one machine with an NVIDIA GPU. See docs/deploy.md.
name: outrigger

x-model: &model ${MODEL:-Qwen/Qwen3-4B-Instruct-2507}
x-trainer-token: &trainer-token ${TRAINER_TOKEN:?set it to 16 or more random characters}
x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
x-gpu: &gpu
  shm_size: 2g
  deploy:
    resources:
      reservations:
        devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

services:
  agent:
    <<: *confined
    build: { context: ../.., dockerfile: deploy/compose/agent.Dockerfile }
    command:
      - --base-url=http://127.0.0.1:7410/v1
      - --db=/tmp/orders.db
      - --customers=1000
      - --model
      - *model
    # As in a pod, so the proxy stays on loopback.
    network_mode: service:outrigger
    depends_on:
      vllm: { condition: service_healthy }

  outrigger:
    <<: *confined
    image: outrigger:0.1.0
    build: { context: ../.., dockerfile: deploy/images/outrigger.Dockerfile }
    environment:
      OUTRIGGER_CONFIG: /etc/outrigger/outrigger.toml
      ADMIN_TOKEN: ${ADMIN_TOKEN:?set it to 16 or more random characters}
      TRAINER_TOKEN: *trainer-token
      OTEL_EXPORTER_OTLP_ENDPOINT: http://traces:4318
    volumes:
      - ./outrigger.toml:/etc/outrigger/outrigger.toml:ro
      - data:/var/lib/outrigger
    ports: ["127.0.0.1:7411:7411"]
    stop_grace_period: 30s
    restart: unless-stopped

  # It runs as root, which can read the checkpoints.
  vllm:
    <<: *gpu
    image: vllm/vllm-openai:v0.32.0
    command:
      - *model
      - --enable-lora
      - --max-loras=4
      - --enable-auto-tool-choice
      - --tool-call-parser=${TOOL_CALL_PARSER:-hermes}
      - --max-model-len=8192
      - --gpu-memory-utilization=${VLLM_GPU_SHARE:-0.3}
    environment:
      VLLM_ALLOW_RUNTIME_LORA_UPDATING: "True"
    volumes:
      - vllm:/root/.cache
      # Only the checkpoints, and not the stored calls.
      - { type: volume, source: data, target: /adapters, read_only: true, volume: { subpath: data/checkpoints } }
    healthcheck:
      test: [CMD, python3, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/health')"]
      interval: 10s
      start_period: 30m
    # Its image makes that folder.
    depends_on: [outrigger]
    restart: unless-stopped

  trainer:
    <<: [*confined, *gpu]
    image: outrigger-trainer:0.1.0
    build: { context: ../.., dockerfile: deploy/images/trainer.Dockerfile }
    command: [--admin-url=http://outrigger:7411]
    environment:
      OUTRIGGER_TOKEN: *trainer-token
    volumes: ["trainer:/var/lib/trainer"]
    depends_on: [outrigger]
    restart: unless-stopped

  traces:
    image: cr.jaegertracing.io/jaegertracing/jaeger:2.15.0
    ports: ["127.0.0.1:16686:16686"]
    restart: unless-stopped

volumes:
  data:
  trainer:
  vllm:
