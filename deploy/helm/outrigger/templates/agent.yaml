{{- with .Values.agent.container }}
{{- if and (not $.Values.fleet.bucket) (gt (int $.Values.agent.replicas) 1) }}
{{- fail "more than one agent pod needs fleet.bucket" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "outrigger.name" $ }}-agent
  labels: {{- include "outrigger.labels" (list $ "agent") | nindent 4 }}
spec:
  replicas: {{ int $.Values.agent.replicas }}
  {{- if not $.Values.fleet.bucket }}
  # One process holds the data folder at a time.
  strategy: { type: Recreate }
  {{- end }}
  selector:
    matchLabels: {{- include "outrigger.labels" (list $ "agent") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "outrigger.labels" (list $ "agent") | nindent 8 }}
        {{- include "outrigger.sidecarLabels" $ | nindent 8 }}
      annotations: {{- include "outrigger.sidecarAnnotations" $ | nindent 8 }}
    spec:
      serviceAccountName: {{ quote $.Values.serviceAccountName }}
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      securityContext: {{- include "outrigger.volumeGroup" $ | nindent 8 }}
      terminationGracePeriodSeconds: {{ int $.Values.agent.terminationGracePeriodSeconds }}
      initContainers: {{- include "outrigger.sidecar" $ | nindent 8 }}
      containers:
        - name: {{ .name | default "agent" }}
          {{- omit . "name" "env" | toYaml | nindent 10 }}
          env:
            {{- include "outrigger.agentEnv" $ | nindent 12 }}
            {{- range .env }}
            - {{ toJson . }}
            {{- end }}
      volumes: {{- include "outrigger.sidecarVolumes" $ | nindent 8 }}
{{- end }}
