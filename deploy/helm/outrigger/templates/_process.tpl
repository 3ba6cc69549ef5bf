{{/* One outrigger process. Each template takes the context and a role: alone, sidecar, learner or courier. */}}

{{/* A JSON object of the tokens that it gets. */}}
{{- define "outrigger.tokens" -}}
{{- $tokens := (first .).Values.tokens }}
{{- $_ := required "tokens.agent is needed: probes reach the admin port, which then must have a token" $tokens.agent }}
{{- has (last .) (list "alone" "learner") | ternary $tokens (pick $tokens "agent") | toJson }}
{{- end }}

{{- define "outrigger.tokenVariable" -}}
OUTRIGGER_TOKEN_{{ upper . | replace "-" "_" }}
{{- end }}

{{- define "outrigger.config" -}}
{{- $values := (first .).Values }}
{{- eq (last .) "courier" | ternary $values.vllm.courierConfig $values.config }}
{{- if has (last .) (list "alone" "learner") }}
{{ $values.learner.config }}
{{- end }}
{{- range $name, $roles := include "outrigger.tokens" . | fromJson }}
[tokens.{{ $name }}]
roles = {{ toJson $roles }}
env = "{{ include "outrigger.tokenVariable" $name }}"
{{- end }}
{{- end }}

{{/* So that a new config restarts the pods that it is for, and no others. */}}
{{- define "outrigger.checksum" -}}
checksum/outrigger: {{ include "outrigger.config" . | sha256sum | quote }}
{{- end }}

{{- define "outrigger.container" -}}
{{- $root := first . }}
{{- $role := last . }}
{{- $values := $root.Values }}
{{- $name := include "outrigger.name" $root }}
{{- $learns := has $role (list "alone" "learner") -}}
- name: outrigger
  image: {{ and $learns $values.learner.image | default $values.image | quote }}
  args: [serve]
  {{- if eq $role "learner" }}
  readinessProbe:
    httpGet: { path: /readyz, port: outrigger-admin }
  {{- else }}
  # No readiness probe: it would take the pod out of service whenever the store is down.
  restartPolicy: Always
  {{- end }}
  startupProbe:
    httpGet: { path: /healthz, port: outrigger-admin }
    periodSeconds: 1
    failureThreshold: 60
  livenessProbe:
    httpGet: { path: /healthz, port: outrigger-admin }
    timeoutSeconds: 5
    failureThreshold: 6
  ports:
    - { name: outrigger-admin, containerPort: 7411 }
  env:
    - { name: OUTRIGGER_CONFIG, value: /etc/outrigger/outrigger.toml }
    - { name: OUTRIGGER_DATA_DIR, value: /var/lib/outrigger/data }
    # Probes come to the pod's address.
    - { name: OUTRIGGER__ADMIN_LISTEN, value: "0.0.0.0:7411" }
    {{- if eq $role "courier" }}
    - { name: OUTRIGGER__UPSTREAM, value: "http://127.0.0.1:8000" }
    {{- else if $values.vllm.enabled }}
    - { name: OUTRIGGER__UPSTREAM, value: "http://{{ $name }}-vllm:8000" }
    - { name: OUTRIGGER__ADAPTERS__REPLICA_SERVICE, value: "http://{{ $name }}-replicas:8000" }
    {{- if $learns }}
    - { name: OUTRIGGER__ADAPTERS__COURIERS, value: "true" }
    {{- end }}
    {{- else }}
    - { name: OUTRIGGER__UPSTREAM, value: {{ required "set upstream to the model server's URL, or vllm.enabled" $values.upstream | quote }} }
    {{- end }}
    {{- if ne $role "alone" }}
    - { name: OUTRIGGER__FLEET__BUCKET, value: {{ required "vllm.enabled needs fleet.bucket, from which couriers fetch checkpoints" $values.fleet.bucket | quote }} }
    - { name: OUTRIGGER__FLEET__ROLE, value: {{ $role }} }
    {{- end }}
    {{- if eq $role "sidecar" }}
    - { name: OUTRIGGER__RETENTION__MAX_SIZE_MIB, value: {{ int $values.sidecar.bufferMib | quote }} }
    {{- end }}
    {{- range $token, $_ := include "outrigger.tokens" . | fromJson }}
    - name: {{ include "outrigger.tokenVariable" $token }}
      {{ include "outrigger.token" (list $root $token) }}
    {{- end }}
    {{- range $values.env }}
    - {{ toJson . }}
    {{- end }}
  envFrom: {{ concat $values.envFrom ($learns | ternary $values.learner.envFrom list) | toJson }}
  resources: {{ ($learns | ternary $values.learner $values.sidecar).resources | toJson }}
  securityContext:
    {{- include "outrigger.confined" . | nindent 4 }}
    runAsUser: {{ eq $role "courier" | ternary $values.vllm.uid 65532 | int }}
    runAsGroup: 65532
    readOnlyRootFilesystem: true
  volumeMounts:
    - { name: outrigger-config, mountPath: /etc/outrigger, readOnly: true }
    - { name: outrigger-data, mountPath: /var/lib/outrigger }
    - { name: outrigger-tmp, mountPath: /tmp }
{{- end }}

{{/* No sizeLimit: a pod that passes one is evicted, agent and all. */}}
{{- define "outrigger.volumes" -}}
{{- $name := include "outrigger.name" (first .) -}}
- { name: outrigger-config, configMap: { name: {{ $name }}-{{ last . }} } }
- { name: outrigger-tmp, emptyDir: {} }
{{- if has (last .) (list "sidecar" "courier") }}
- { name: outrigger-data, emptyDir: {} }
{{- else if eq (last .) "alone" }}
- { name: outrigger-data, persistentVolumeClaim: { claimName: {{ $name }} } }
{{- end }}
{{- end }}
