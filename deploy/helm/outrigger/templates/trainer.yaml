{{- if .Values.trainer.enabled }}
{{- $name := include "outrigger.name" . }}
{{- $labels := include "outrigger.labels" (list . "trainer") }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-trainer
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ $name }}-trainer
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "outrigger.ownPod" . | nindent 6 }}
      nodeSelector: {{ toJson .Values.trainer.nodeSelector }}
      tolerations: {{ toJson .Values.trainer.tolerations }}
      containers:
        - name: trainer
          image: {{ quote .Values.trainer.image }}
          args: {{ prepend .Values.trainer.args (printf "--admin-url=http://%s:7411" $name) | toJson }}
          env:
            - name: OUTRIGGER_TOKEN
              {{ include "outrigger.token" (list . "trainer") }}
          envFrom: {{ toJson .Values.trainer.envFrom }}
          resources: {{ toJson .Values.trainer.resources }}
          securityContext:
            {{- include "outrigger.confined" . | nindent 12 }}
            readOnlyRootFilesystem: true
          volumeMounts:
            - { name: home, mountPath: /var/lib/trainer }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: home }
      spec: {{ toJson .Values.trainer.storage }}
{{- end }}
