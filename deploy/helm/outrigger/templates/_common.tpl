{{- define "outrigger.name" -}}
{{ contains "outrigger" .Release.Name | ternary .Release.Name (print .Release.Name "-outrigger") | trunc 40 | trimSuffix "-" }}
{{- end }}

{{/* Takes the context and a component. */}}
{{- define "outrigger.labels" -}}
app.kubernetes.io/name: outrigger
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "outrigger.confined" -}}
runAsNonRoot: true
allowPrivilegeEscalation: false
capabilities: { drop: [ALL] }
seccompProfile: { type: RuntimeDefault }
{{- end }}

{{/* By default the kubelet would open every private file to the group at each start. */}}
{{- define "outrigger.volumeGroup" -}}
fsGroup: 65532
fsGroupChangePolicy: OnRootMismatch
{{- end }}

{{/* What the chart's own pods share. */}}
{{- define "outrigger.ownPod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext:
  {{- include "outrigger.volumeGroup" . | nindent 2 }}
{{- end }}

{{/* Takes the context and a token's name. */}}
{{- define "outrigger.token" -}}
valueFrom: { secretKeyRef: { name: {{ (first .).Values.tokenSecret | quote }}, key: {{ last . | quote }} } }
{{- end }}
