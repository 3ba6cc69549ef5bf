{{- if .Values.vllm.enabled }}
{{- $name := include "outrigger.name" . }}
{{- $labels := include "outrigger.labels" (list . "vllm") }}
{{- $courier := list . "courier" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-vllm
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ int .Values.vllm.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {{- include "outrigger.checksum" $courier | nindent 8 }}
    spec:
      {{- include "outrigger.ownPod" . | nindent 6 }}
      serviceAccountName: {{ quote .Values.serviceAccountName }}
      nodeSelector: {{ toJson .Values.vllm.nodeSelector }}
      tolerations: {{ toJson .Values.vllm.tolerations }}
      terminationGracePeriodSeconds: 90
      initContainers: {{- include "outrigger.container" $courier | nindent 8 }}
      containers:
        - name: vllm
          image: {{ quote .Values.vllm.image }}
          args: {{ concat (list .Values.vllm.model "--enable-lora") .Values.vllm.args | toJson }}
          env:
            - { name: VLLM_ALLOW_RUNTIME_LORA_UPDATING, value: "True" }
          envFrom: {{ toJson .Values.vllm.envFrom }}
          ports:
            - { name: http, containerPort: 8000 }
          # Half an hour, to download the model.
          startupProbe:
            httpGet: { path: /health, port: http }
            failureThreshold: 180
          readinessProbe:
            httpGet: { path: /health, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /health, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          # It answers on while its address leaves the Services.
          lifecycle:
            preStop: { exec: { command: [sleep, "30"] } }
          resources: {{ toJson .Values.vllm.resources }}
          securityContext:
            {{- include "outrigger.confined" . | nindent 12 }}
            runAsUser: {{ int .Values.vllm.uid }}
            runAsGroup: 0
          volumeMounts:
            - { name: outrigger-data, mountPath: /var/lib/outrigger, readOnly: true }
            - { name: shared-memory, mountPath: /dev/shm }
      volumes:
        {{- include "outrigger.volumes" $courier | nindent 8 }}
        - { name: shared-memory, emptyDir: { medium: Memory } }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-vllm
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - { name: http, port: 8000 }
---
# Its name resolves to every replica, so a call can go to one that has its checkpoint.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-replicas
  labels: {{- $labels | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- $labels | nindent 4 }}
  ports:
    - { name: http, port: 8000 }
{{- end }}
