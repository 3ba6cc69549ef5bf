{{/* For an agent's pod, here or in a chart that depends on this one. Each takes this chart's context. */}}

{{- define "outrigger.sidecarRole" -}}
{{ empty .Values.fleet.bucket | ternary "alone" "sidecar" }}
{{- end }}

{{/* An item of initContainers. */}}
{{- define "outrigger.sidecar" -}}
{{ include "outrigger.container" (list . (include "outrigger.sidecarRole" .)) }}
{{- end }}

{{- define "outrigger.sidecarVolumes" -}}
{{ include "outrigger.volumes" (list . (include "outrigger.sidecarRole" .)) }}
{{- end }}

{{- define "outrigger.sidecarAnnotations" -}}
{{ include "outrigger.checksum" (list . (include "outrigger.sidecarRole" .)) }}
{{- end }}

{{/* Without a fleet, the Service finds the pod by this. */}}
{{- define "outrigger.sidecarLabels" -}}
outrigger-sidecar: {{ include "outrigger.name" . }}
{{- end }}

{{/* For the agent's own container. The last two are for sending feedback. */}}
{{- define "outrigger.agentEnv" -}}
- { name: OPENAI_BASE_URL, value: "http://127.0.0.1:7410/v1" }
- { name: ANTHROPIC_BASE_URL, value: "http://127.0.0.1:7410" }
- { name: OUTRIGGER_ADMIN_URL, value: "http://127.0.0.1:7411" }
- name: OUTRIGGER_TOKEN
  {{ include "outrigger.token" (list . "agent") }}
{{- end }}
