{{- with include "cpuinfer.secretEnvironment" . | fromYaml }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "cpuinfer.name" $ }}-credentials
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "cpuinfer.labels" $ | nindent 4 }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
