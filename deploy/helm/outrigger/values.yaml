# No image is published. Build them from deploy/images, and push them to your own registry.
image: outrigger:0.1.0
imagePullSecrets: []
# For the pods that run outrigger, if they reach the bucket by their identity.
serviceAccountName: ""

# The model server. Required, unless vllm.enabled.
upstream: ""

# outrigger's TOML, for the sidecars and the learner. The chart sets the addresses, the bucket and the role.
config: ""
# For every outrigger container: AWS_*, OTEL_*, the pseudonym key.
env: []
envFrom: []

# A Secret of yours, with a key for each token.
tokenSecret: outrigger-tokens
# Each token's roles. A fleet's sidecars and couriers get only `agent`.
tokens:
  admin: [admin]
  agent: [feedback]
  trainer: [trainer]

fleet:
  # As in s3://example-bucket/support. Without one, the agent's one pod does the learning too.
  bucket: ""

agent:
  # A container's spec, with at least `image`. Leave it empty if you have your own Deployment.
  container: {}
  replicas: 1
  # It covers the agent's own stop, and then up to 25 s of the sidecar's.
  terminationGracePeriodSeconds: 60

# A fleet's sidecars and couriers. No CPU is limited, since throttling would delay calls.
sidecar:
  resources:
    requests: { cpu: 100m, memory: 256Mi, ephemeral-storage: 2Gi }
    limits: { memory: 1Gi }
  # The most that is kept while the bucket is down.
  bufferMib: 1024

# Whichever process learns: a fleet's learner, or the sidecar of the one pod.
learner:
  # An identity of its own, so that the others need no right to write the routing.
  serviceAccountName: ""
  # Instead of `image`, to upgrade a fleet's learner first.
  image: ""
  # More tables, which follow `config`.
  config: |
    [schedule]
    mine = "*/10 * * * *"
  # For secrets that no other process needs, such as a judge's key.
  envFrom: []
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { memory: 4Gi }
  # A claim's spec. Leave room beyond retention.max_size_mib for checkpoints and a backup.
  storage:
    accessModes: [ReadWriteOnce]
    resources: { requests: { storage: 30Gi } }

trainer:
  enabled: false
  image: outrigger-trainer:0.1.0
  args: []
  envFrom: []
  resources:
    requests: { cpu: "2", memory: 32Gi }
    limits: { memory: 48Gi, nvidia.com/gpu: 1 }
  # For the model's weights and a batch's progress.
  storage:
    accessModes: [ReadWriteOnce]
    resources: { requests: { storage: 50Gi } }
  nodeSelector: {}
  tolerations: []

# Model servers, each with a courier. They need a fleet.
vllm:
  enabled: false
  image: vllm/vllm-openai:v0.32.0
  replicas: 2
  model: Qwen/Qwen3-4B-Instruct-2507
  args: [--max-loras=4, --max-model-len=32768, --enable-auto-tool-choice, --tool-call-parser=hermes]
  # The image's own user. The courier takes it too, since checkpoints are private to their owner.
  uid: 2000
  envFrom: []
  resources:
    requests: { cpu: "4", memory: 16Gi }
    limits: { memory: 32Gi, nvidia.com/gpu: 1 }
  nodeSelector: {}
  tolerations: []
  # The couriers' TOML, as for adapters.base_aliases.
  courierConfig: ""
