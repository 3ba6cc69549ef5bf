{{- $roles := empty .Values.fleet.bucket | ternary (list "alone") (list "sidecar" "learner") }}
{{- if .Values.vllm.enabled }}
{{- $roles = append $roles "courier" }}
{{- end }}
{{- range $roles }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "outrigger.name" $ }}-{{ . }}
  labels: {{- include "outrigger.labels" (list $ .) | nindent 4 }}
data:
  outrigger.toml: |
    {{- include "outrigger.config" (list $ .) | trim | nindent 4 }}
{{- end }}
