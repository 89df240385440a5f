{{- include "cpuinfer.refuseEarlierImages" . }}
{{- $secret := include "cpuinfer.secretEnvironment" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "cpuinfer.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "cpuinfer.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "cpuinfer.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cpuinfer.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- /* Otherwise the emptyDir keeps the cluster autoscaler from removing the node. */}}
      {{- $own := dict "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "tmp" }}
      {{- /* New pods read a changed password. With a checksum here, it could be guessed offline. */}}
      {{- if $secret }}{{ $_ := set $own "cpuinference.dev/release-revision" (toString .Release.Revision) }}{{ end }}
      annotations: {{- merge (dict) (.Values.podAnnotations | default dict) $own | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "cpuinfer.name" . }}
      # A Service named cpuinfer-something would inject variables that look like settings.
      enableServiceLinks: false
      # No runAsUser: OpenShift assigns one and refuses any other.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: {{ include "cpuinfer.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - name: CPUINFER_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- range $name, $value := include "cpuinfer.environment" . | fromYaml }}
            {{- if hasKey $secret $name }}
            - name: {{ $name }}
              valueFrom:
                secretKeyRef:
                  name: {{ include "cpuinfer.name" $ }}-credentials
                  key: {{ $name }}
            {{- else if $value }}
            - name: {{ $name }}
              value: {{ quote $value }}
            {{- end }}
            {{- end }}
          ports:
            - name: http
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
            {{- if .Values.caBundle.configMapName }}
            - name: ca
              mountPath: /etc/cpuinfer/ca
              readOnly: true
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        {{- with .Values.caBundle.configMapName }}
        - name: ca
          configMap:
            name: {{ quote . }}
            items:
              - key: {{ quote $.Values.caBundle.key }}
                path: bundle.pem
        {{- end }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "cpuinfer.selector" . | nindent 20 }}
        {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
