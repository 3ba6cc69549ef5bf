upstream: http://models.example.com:8000

agent:
  container:
    image: registry.example.com/agent:1.0
    securityContext:
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      capabilities: { drop: [ALL] }
      seccompProfile: { type: RuntimeDefault }
