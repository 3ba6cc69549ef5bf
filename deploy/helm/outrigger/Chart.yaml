apiVersion: v2
name: outrigger
description: A sidecar that makes a deployed LLM agent learn from its own mistakes
version: 0.1.0
appVersion: 0.1.0
# For native sidecars.
kubeVersion: ">=1.29.0-0"
