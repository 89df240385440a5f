{{- define "cpuinfer.name" -}}
{{ contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "cpuinfer.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "cpuinfer.labels" -}}
{{ include "cpuinfer.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "cpuinfer.image" -}}
{{- with .Values.image }}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* The operator's environment. An empty value leaves its variable out. */}}
{{- define "cpuinfer.environment" -}}
CPUINFER_WATCH_NAMESPACES: {{ join "," .Values.watchNamespaces | quote }}
CPUINFER_HELPER_IMAGE: {{ .Values.helperImage | default (include "cpuinfer.image" .) | quote }}
CPUINFER_HELPER_PULL_SECRETS: {{ join "," .Values.helperPullSecrets | quote }}
CPUINFER_RUNTIME_IMAGE: {{ .Values.runtime.image | quote }}
CPUINFER_OPENSHIFT_RUNTIME_IMAGE: {{ .Values.runtime.openshiftImage | quote }}
CPUINFER_LLAMACPP_IMAGE: {{ .Values.runtime.llamacppImage | quote }}
CPUINFER_EXPOSE: {{ .Values.expose.type | quote }}
CPUINFER_UPDATES: {{ .Values.rollout.updates | quote }}
CPUINFER_CONCURRENT_UPDATES: {{ .Values.rollout.concurrentUpdates | quote }}
CPUINFER_SHARED_TOKEN_SECRET: {{ .Values.hub.sharedToken.secretName | quote }}
CPUINFER_SHARED_TOKEN_NAMESPACES: {{ join "," .Values.hub.sharedToken.namespaces | quote }}
CPUINFER_INSECURE_REGISTRIES: {{ join "," .Values.insecureRegistries | quote }}
{{- /* `helm upgrade --reuse-values` from an earlier chart has no such section. */}}
{{- with .Values.monitoring }}
CPUINFER_MONITORING: {{ eq (toString .enabled) "false" | ternary "false" "" | quote }}
CPUINFER_MONITORING_LABELS: "{{ range $name, $value := .labels }}{{ $name }}={{ $value }},{{ end }}"
{{- end }}
CPUINFER_LEADER_ELECT: "true"
CPUINFER_HEALTH_PORT: "8080"
CPUINFER_LOG_LEVEL: {{ .Values.logLevel | quote }}
HF_ENDPOINT: {{ .Values.hub.endpoint | quote }}
HTTP_PROXY: {{ .Values.proxy.httpProxy | quote }}
HTTPS_PROXY: {{ .Values.proxy.httpsProxy | quote }}
NO_PROXY: {{ .Values.proxy.noProxy | quote }}
{{- if .Values.caBundle.configMapName }}
CPUINFER_CA_BUNDLE: /etc/cpuinfer/ca/bundle.pem
{{- end }}
{{- end }}

{{/* A role and its binding to the operator: in .namespace if given, else cluster-wide. */}}
{{- define "cpuinfer.grant" }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $name := printf "%s-%s" (include "cpuinfer.name" .root) .name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "cpuinfer.labels" .root | nindent 4 }}
rules: {{- include (printf "cpuinfer.rules.%s" .name) .root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "cpuinfer.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "cpuinfer.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
