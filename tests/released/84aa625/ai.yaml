apiVersion: cpuinference.dev/v1alpha1
kind: CpuInferenceGateway
metadata:
  name: ai
  namespace: released
spec:
  aliases:
  - name: chat
    services:
    - name: edited
    - name: gguf
  consumers:
  - limits:
      concurrentRequests: 4
    models:
    - chat
    name: support
  - apiKeySecretRef:
      name: search-keys
    name: search
  replicas: 1
status:
  conditions:
  - lastTransitionTime: '2026-12-31T21:22:17Z'
    message: The gateway is answering.
    observedGeneration: 1
    reason: Serving
    status: 'True'
    type: Ready
  - lastTransitionTime: '2026-12-31T21:22:17Z'
    message: At least one replica answers.
    observedGeneration: 1
    reason: ReplicaReady
    status: 'True'
    type: Available
  - lastTransitionTime: '2026-12-31T21:22:17Z'
    message: The name acme/tiny goes to the service plain, not to the service edited. That one answers to edited. The name
      acme/quantized goes to the service gguf, not to the service own-keys. That one answers to own-keys.
    observedGeneration: 1
    reason: NameClash
    status: 'False'
    type: Resolved
  consumers:
  - support
  - search
  models:
  - maxModelLen: 1024
    name: chat
    services:
    - edited
    - gguf
    task: generate
  - maxModelLen: 8192
    name: plain
    services:
    - plain
    task: generate
  - maxModelLen: 1024
    name: edited
    services:
    - edited
    task: generate
  - maxModelLen: 8192
    name: gguf
    services:
    - gguf
    task: generate
  - maxModelLen: 8192
    name: own-keys
    services:
    - own-keys
    task: generate
  - maxModelLen: 8192
    name: base
    services:
    - base
    task: generate
  - maxModelLen: 512
    name: ranker
    services:
    - ranker
    task: rerank
  - maxModelLen: 8192
    name: acme/tiny
    services:
    - plain
    task: generate
  - maxModelLen: 8192
    name: acme/quantized
    services:
    - gguf
    task: generate
  - maxModelLen: 8192
    name: acme/base
    services:
    - base
    task: generate
  - maxModelLen: 512
    name: acme/ranker
    services:
    - ranker
    task: rerank
  notes: []
  observedGeneration: 1
  readyReplicas: 1
  replicas: 1
  selector: cpuinference.dev/gateway=ai,cpuinference.dev/component=gateway
  url: http://ai.released.svc
---
apiVersion: apps/v1
kind: ControllerRevision
metadata:
  name: ai-a875c1e078
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: gateway
    cpuinference.dev/gateway: ai
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceGateway
    name: ai
    uid: 3bf149f6-2754-4dc6-baa3-abe825ee15d3
    controller: true
data:
  format: 1
  spec:
    aliases:
    - name: chat
      services:
      - name: edited
      - name: gguf
    consumers:
    - name: support
      models:
      - chat
      limits:
        concurrentRequests: 4
    - name: search
      apiKeySecretRef:
        name: search-keys
revision: 1
---
apiVersion: v1
kind: Secret
metadata:
  name: ai-gateway-config
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: gateway
    cpuinference.dev/gateway: ai
  annotations:
    cpuinference.dev/applied: f19bdbe19a
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceGateway
    name: ai
    uid: 3bf149f6-2754-4dc6-baa3-abe825ee15d3
    controller: true
data:
  config.json: eyJmb3JtYXQiOjEsImJhY2tlbmRzIjp7InBsYWluIjp7InVybCI6Imh0dHA6Ly9wbGFpbi5yZWxlYXNlZC5zdmMiLCJrZXkiOiJzay0wYWYxYjU0NWM1MDM2Zjk0ZjJmMzA3OTM2NDMwNDA3NmExOTc3YmIyMjQ2MGFhMzEiLCJhdmFpbGFibGUiOnRydWUsImJhdGNoIjo2NCwic2lsZW5jZVNlY29uZHMiOjYwMH0sImVkaXRlZCI6eyJ1cmwiOiJodHRwOi8vZWRpdGVkLnJlbGVhc2VkLnN2YyIsImtleSI6InNrLWE5MTkzNDIxNmQ4ZjNkZDU0ZjUyN2VkMjRjOWMzNzI3NTBjYTFiYTcxODgxZTU3MCIsImF2YWlsYWJsZSI6dHJ1ZSwiYmF0Y2giOjY0LCJzaWxlbmNlU2Vjb25kcyI6NjAwfSwiZ2d1ZiI6eyJ1cmwiOiJodHRwOi8vZ2d1Zi5yZWxlYXNlZC5zdmMiLCJrZXkiOiJzay1hZjZlZjRlZDhmNjEwN2EzMDM0NzI0NGU4NzYxOTIyOTA1M2U0NmJiZjIxNzhjNzQiLCJhdmFpbGFibGUiOnRydWUsImJhdGNoIjo0LCJzaWxlbmNlU2Vjb25kcyI6NjAwfSwib3duLWtleXMiOnsidXJsIjoiaHR0cDovL293bi1rZXlzLnJlbGVhc2VkLnN2YyIsImtleSI6InNrLWZpcnN0IiwiYXZhaWxhYmxlIjp0cnVlLCJiYXRjaCI6MTYsInNpbGVuY2VTZWNvbmRzIjoxMjAwfSwiYmFzZSI6eyJ1cmwiOiJodHRwOi8vYmFzZS5yZWxlYXNlZC5zdmMiLCJrZXkiOiJzay1hYjdiNDI4YWU4NGQxNDlmZWFlYWNlYzAzYTg0Y2I5ZjliODcwMjA0Y2ZiMDRkNjEiLCJhdmFpbGFibGUiOnRydWUsImJhdGNoIjo0LCJzaWxlbmNlU2Vjb25kcyI6NjAwfSwicmFua2VyIjp7InVybCI6Imh0dHA6Ly9yYW5rZXIucmVsZWFzZWQuc3ZjIiwia2V5Ijoic2stMzIzMWY3OGYwNjNlMDJjYWUwZjI2MzZkYWY0YzEwZTY1ODk1YTE0NmQ2ZDBhY2VhIiwiYXZhaWxhYmxlIjp0cnVlLCJiYXRjaCI6NCwic2lsZW5jZVNlY29uZHMiOjYwMH19LCJyb3V0ZXMiOnsiY2hhdCI6eyJ0YXJnZXRzIjpbeyJiYWNrZW5kIjoiZWRpdGVkIiwibW9kZWwiOiJlZGl0ZWQiLCJ3ZWlnaHQiOjF9LHsiYmFja2VuZCI6ImdndWYiLCJtb2RlbCI6ImdndWYiLCJ3ZWlnaHQiOjF9XSwidGFzayI6ImdlbmVyYXRlIiwibWF4TW9kZWxMZW4iOjEwMjR9LCJwbGFpbiI6eyJ0YXJnZXRzIjpbeyJiYWNrZW5kIjoicGxhaW4iLCJtb2RlbCI6ImFjbWUvdGlueSIsIndlaWdodCI6MX1dLCJ0YXNrIjoiZ2VuZXJhdGUiLCJtYXhNb2RlbExlbiI6ODE5Mn0sImVkaXRlZCI6eyJ0YXJnZXRzIjpbeyJiYWNrZW5kIjoiZWRpdGVkIiwibW9kZWwiOiJlZGl0ZWQiLCJ3ZWlnaHQiOjF9XSwidGFzayI6ImdlbmVyYXRlIiwibWF4TW9kZWxMZW4iOjEwMjR9LCJnZ3VmIjp7InRhcmdldHMiOlt7ImJhY2tlbmQiOiJnZ3VmIiwibW9kZWwiOiJnZ3VmIiwid2VpZ2h0IjoxfV0sInRhc2siOiJnZW5lcmF0ZSIsIm1heE1vZGVsTGVuIjo4MTkyfSwib3duLWtleXMiOnsidGFyZ2V0cyI6W3siYmFja2VuZCI6Im93bi1rZXlzIiwibW9kZWwiOiJvd24ta2V5cyIsIndlaWdodCI6MX1dLCJ0YXNrIjoiZ2VuZXJhdGUiLCJtYXhNb2RlbExlbiI6ODE5Mn0sImJhc2UiOnsidGFyZ2V0cyI6W3siYmFja2VuZCI6ImJhc2UiLCJtb2RlbCI6ImJhc2UiLCJ3ZWlnaHQiOjF9XSwidGFzayI6ImdlbmVyYXRlIiwibWF4TW9kZWxMZW4iOjgxOTJ9LCJyYW5rZXIiOnsidGFyZ2V0cyI6W3siYmFja2VuZCI6InJhbmtlciIsIm1vZGVsIjoicmFua2VyIiwid2VpZ2h0IjoxfV0sInRhc2siOiJyZXJhbmsiLCJtYXhNb2RlbExlbiI6NTEyfSwiYWNtZS90aW55Ijp7InRhcmdldHMiOlt7ImJhY2tlbmQiOiJwbGFpbiIsIm1vZGVsIjoiYWNtZS90aW55Iiwid2VpZ2h0IjoxfV0sInRhc2siOiJnZW5lcmF0ZSIsIm1heE1vZGVsTGVuIjo4MTkyfSwiYWNtZS9xdWFudGl6ZWQiOnsidGFyZ2V0cyI6W3siYmFja2VuZCI6ImdndWYiLCJtb2RlbCI6ImdndWYiLCJ3ZWlnaHQiOjF9XSwidGFzayI6ImdlbmVyYXRlIiwibWF4TW9kZWxMZW4iOjgxOTJ9LCJhY21lL2Jhc2UiOnsidGFyZ2V0cyI6W3siYmFja2VuZCI6ImJhc2UiLCJtb2RlbCI6ImJhc2UiLCJ3ZWlnaHQiOjF9XSwidGFzayI6ImdlbmVyYXRlIiwibWF4TW9kZWxMZW4iOjgxOTJ9LCJhY21lL3JhbmtlciI6eyJ0YXJnZXRzIjpbeyJiYWNrZW5kIjoicmFua2VyIiwibW9kZWwiOiJyYW5rZXIiLCJ3ZWlnaHQiOjF9XSwidGFzayI6InJlcmFuayIsIm1heE1vZGVsTGVuIjo1MTJ9fSwiY29uc3VtZXJzIjp7InN1cHBvcnQiOnsia2V5SGFzaGVzIjpbIjU2ZGQ4MWU0OGQxZjMwZGE1Yzk3ZWRjYjQ1MGNiODZkNTExNTA4NTY0Y2VjZWNhYzgyODg5MzNmMjRiMTU4M2IiXSwibW9kZWxzIjpbImNoYXQiXSwiY29uY3VycmVudFJlcXVlc3RzIjo0fSwic2VhcmNoIjp7ImtleUhhc2hlcyI6WyJiMDk1YWRjYzcyNGY0ZjhhMWI4NTA5NGExNTlmMDE2NGJmZThhMzQ1MjQ4NTk0MTFkYmYwNTE0NzQ3YTcxYzA2Il19fX0=
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  name: ai-search-connection
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: gateway
    cpuinference.dev/gateway: ai
  annotations:
    cpuinference.dev/applied: c8f8233ea5
    cpuinference.dev/key-from: search-keys
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceGateway
    name: ai
    uid: 3bf149f6-2754-4dc6-baa3-abe825ee15d3
    controller: true
data:
  OPENAI_API_KEY: c2stc2VhcmNo
  OPENAI_BASE_URL: aHR0cDovL2FpLnJlbGVhc2VkLnN2Yy92MQ==
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  name: ai-support-connection
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: gateway
    cpuinference.dev/gateway: ai
  annotations:
    cpuinference.dev/applied: bfd67f7833
    cpuinference.dev/key-from: ''
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceGateway
    name: ai
    uid: 3bf149f6-2754-4dc6-baa3-abe825ee15d3
    controller: true
data:
  OPENAI_API_KEY: c2stNGI0MTVkMGZjZWY4NjlhZDExOGFjNmMzZWZjNjVkZTNhNzdiZWEyODE3NDcwNWRi
  OPENAI_BASE_URL: aHR0cDovL2FpLnJlbGVhc2VkLnN2Yy92MQ==
type: Opaque
---
apiVersion: v1
kind: Service
metadata:
  name: ai
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: gateway
    cpuinference.dev/gateway: ai
  annotations:
    cpuinference.dev/applied: 1bef309e30
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceGateway
    name: ai
    uid: 3bf149f6-2754-4dc6-baa3-abe825ee15d3
    controller: true
spec:
  ports:
  - name: http
    protocol: TCP
    port: 80
    targetPort: 8000
  selector:
    cpuinference.dev/component: gateway
    cpuinference.dev/gateway: ai
  type: ClusterIP
  sessionAffinity: None
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  internalTrafficPolicy: Cluster
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ai
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: gateway
    cpuinference.dev/gateway: ai
  annotations:
    cpuinference.dev/applied: 3eb2fbf0af
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceGateway
    name: ai
    uid: 3bf149f6-2754-4dc6-baa3-abe825ee15d3
    controller: true
spec:
  replicas: 1
  selector:
    matchLabels:
      cpuinference.dev/component: gateway
      cpuinference.dev/gateway: ai
  template:
    metadata:
      labels:
        app.kubernetes.io/managed-by: cpuinfer
        cpuinference.dev/component: gateway
        cpuinference.dev/gateway: ai
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp
        cpuinference.dev/template: e2e0fc2a21
    spec:
      volumes:
      - name: tmp
        emptyDir: {}
      - name: config
        secret:
          secretName: ai-gateway-config
          defaultMode: 420
      containers:
      - name: gateway
        image: ghcr.io/cpuinfer/cpuinfer:0.1.0
        command:
        - python
        - -m
        - cpuinfer.front.gateway
        args:
        - --port=8000
        - --metrics-port=8001
        - --config=/var/run/cpuinfer/config.json
        ports:
        - name: http
          containerPort: 8000
          protocol: TCP
        - name: metrics
          containerPort: 8001
          protocol: TCP
        resources:
          limits:
            cpu: '1'
            memory: 768Mi
          requests:
            cpu: 50m
            memory: 96Mi
        volumeMounts:
        - name: tmp
          mountPath: /tmp
        - name: config
          readOnly: true
          mountPath: /var/run/cpuinfer
        livenessProbe:
          httpGet:
            path: /health
            port: 8000
            scheme: HTTP
          timeoutSeconds: 5
          periodSeconds: 20
          successThreshold: 1
          failureThreshold: 3
        readinessProbe:
          httpGet:
            path: /health
            port: 8000
            scheme: HTTP
          timeoutSeconds: 5
          periodSeconds: 2
          successThreshold: 1
          failureThreshold: 5
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: IfNotPresent
        securityContext:
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
      restartPolicy: Always
      terminationGracePeriodSeconds: 600
      dnsPolicy: ClusterFirst
      automountServiceAccountToken: false
      securityContext:
        runAsUser: 1001
        runAsNonRoot: true
        fsGroup: 1001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      schedulerName: default-scheduler
      enableServiceLinks: false
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  revisionHistoryLimit: 2
  progressDeadlineSeconds: 600
