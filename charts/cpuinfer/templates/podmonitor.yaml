{{- if and .Values.monitoring.enabled (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor") }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "cpuinfer.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "cpuinfer.labels" . | nindent 4 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "cpuinfer.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      # The namespace on a series is its service's, and not the operator's.
      honorLabels: true
{{- end }}
