fleet:
  bucket: s3://example-bucket/support

# AWS_REGION, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and PSEUDONYM_KEY.
envFrom:
  - secretRef: { name: outrigger-fleet }

config: |
  [privacy]
  pseudonyms = true
  pseudonym_key_env = "PSEUDONYM_KEY"

agent:
  replicas: 3
  container:
    image: registry.example.com/agent:1.0
    securityContext:
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      capabilities: { drop: [ALL] }
      seccompProfile: { type: RuntimeDefault }

learner:
  config: |
    [schedule]
    mine = "*/10 * * * *"
    draft = "0 * * * *"
    simulate = "0 1 * * *"
    synthesize = "0 * * * *"
    calibrate = "0 2 * * *"
    curate = "0 2 * * *"
    gate = "*/30 * * * *"

trainer:
  enabled: true

vllm:
  enabled: true
