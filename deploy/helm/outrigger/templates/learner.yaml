{{- $name := include "outrigger.name" . }}
{{- $learner := list . "learner" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "outrigger.labels" $learner | nindent 4 }}
spec:
  {{- if .Values.fleet.bucket }}
  selector: {{- include "outrigger.labels" $learner | nindent 4 }}
  {{- else }}
  selector: {{- include "outrigger.sidecarLabels" . | nindent 4 }}
  {{- end }}
  ports:
    - { name: admin, port: 7411 }
---
{{- if .Values.fleet.bucket }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-learner
  labels: {{- include "outrigger.labels" $learner | nindent 4 }}
spec:
  # A fleet has exactly one.
  replicas: 1
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- include "outrigger.labels" $learner | nindent 6 }}
  template:
    metadata:
      labels: {{- include "outrigger.labels" $learner | nindent 8 }}
      annotations: {{- include "outrigger.checksum" $learner | nindent 8 }}
    spec:
      {{- include "outrigger.ownPod" . | nindent 6 }}
      serviceAccountName: {{ quote (.Values.learner.serviceAccountName | default .Values.serviceAccountName) }}
      containers: {{- include "outrigger.container" $learner | nindent 8 }}
      volumes: {{- include "outrigger.volumes" $learner | nindent 8 }}
  volumeClaimTemplates:
    - metadata: { name: outrigger-data }
      spec: {{ toJson .Values.learner.storage }}
{{- else }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  labels: {{- include "outrigger.labels" $learner | nindent 4 }}
  annotations: { helm.sh/resource-policy: keep }
spec: {{ toJson .Values.learner.storage }}
{{- end }}
