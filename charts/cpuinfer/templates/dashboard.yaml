{{- if .Values.monitoring.dashboard }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "cpuinfer.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "cpuinfer.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  cpuinfer.json: {{ .Files.Get "files/dashboard.json" | quote }}
  cpuinfer-gateway.json: {{ .Files.Get "files/gateway-dashboard.json" | quote }}
{{- end }}
