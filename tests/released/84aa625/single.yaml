apiVersion: cpuinference.dev/v1alpha1
kind: CpuInferenceGateway
metadata:
  name: single
  namespace: released
spec:
  replicas: 1
status:
  conditions:
  - lastTransitionTime: '2026-12-31T21:22:18Z'
    message: The gateway is answering.
    observedGeneration: 1
    reason: Serving
    status: 'True'
    type: Ready
  - lastTransitionTime: '2026-12-31T21:22:18Z'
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
  consumers: []
  models:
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
  selector: cpuinference.dev/gateway=single,cpuinference.dev/component=gateway
  url: http://single.released.svc
---
apiVersion: apps/v1
kind: ControllerRevision
metadata:
  name: single-5d9d526a07
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: gateway
    cpuinference.dev/gateway: single
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceGateway
    name: single
    uid: a5ccc1c1-5e31-411a-b8da-ed00d43d3ee2
    controller: true
data:
  format: 1
  spec: {}
revision: 1
---
apiVersion: v1
kind: Secret
metadata:
  name: single-connection
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: gateway
    cpuinference.dev/gateway: single
  annotations:
    cpuinference.dev/applied: 43c68564f4
    cpuinference.dev/key-from: ''
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceGateway
    name: single
    uid: a5ccc1c1-5e31-411a-b8da-ed00d43d3ee2
    controller: true
data:
  OPENAI_API_KEY: c2stYTY5NTVhZDM3OWZhNzNjNDZkM2IyY2UzN2ViN2JlN2MyOTMxNDJhNDliNjFiZWY3
  OPENAI_BASE_URL: aHR0cDovL3NpbmdsZS5yZWxlYXNlZC5zdmMvdjE=
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  name: single-gateway-config
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: gateway
    cpuinference.dev/gateway: single
  annotations:
    cpuinference.dev/applied: 3cdeab87d1
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceGateway
    name: single
    uid: a5ccc1c1-5e31-411a-b8da-ed00d43d3ee2
    controller: true
data:
  config.json: eyJmb3JtYXQiOjEsImJhY2tlbmRzIjp7InBsYWluIjp7InVybCI6Imh0dHA6Ly9wbGFpbi5yZWxlYXNlZC5zdmMiLCJrZXkiOiJzay0wYWYxYjU0NWM1MDM2Zjk0ZjJmMzA3OTM2NDMwNDA3NmExOTc3YmIyMjQ2MGFhMzEiLCJhdmFpbGFibGUiOnRydWUsImJhdGNoIjo2NCwic2lsZW5jZVNlY29uZHMiOjYwMH0sImVkaXRlZCI6eyJ1cmwiOiJodHRwOi8vZWRpdGVkLnJlbGVhc2VkLnN2YyIsImtleSI6InNrLWE5MTkzNDIxNmQ4ZjNkZDU0ZjUyN2VkMjRjOWMzNzI3NTBjYTFiYTcxODgxZTU3MCIsImF2YWlsYWJsZSI6dHJ1ZSwiYmF0Y2giOjY0LCJzaWxlbmNlU2Vjb25kcyI6NjAwfSwiZ2d1ZiI6eyJ1cmwiOiJodHRwOi8vZ2d1Zi5yZWxlYXNlZC5zdmMiLCJrZXkiOiJzay1hZjZlZjRlZDhmNjEwN2EzMDM0NzI0NGU4NzYxOTIyOTA1M2U0NmJiZjIxNzhjNzQiLCJhdmFpbGFibGUiOnRydWUsImJhdGNoIjo0LCJzaWxlbmNlU2Vjb25kcyI6NjAwfSwib3duLWtleXMiOnsidXJsIjoiaHR0cDovL293bi1rZXlzLnJlbGVhc2VkLnN2YyIsImtleSI6InNrLWZpcnN0IiwiYXZhaWxhYmxlIjp0cnVlLCJiYXRjaCI6MTYsInNpbGVuY2VTZWNvbmRzIjoxMjAwfSwiYmFzZSI6eyJ1cmwiOiJodHRwOi8vYmFzZS5yZWxlYXNlZC5zdmMiLCJrZXkiOiJzay1hYjdiNDI4YWU4NGQxNDlmZWFlYWNlYzAzYTg0Y2I5ZjliODcwMjA0Y2ZiMDRkNjEiLCJhdmFpbGFibGUiOnRydWUsImJhdGNoIjo0LCJzaWxlbmNlU2Vjb25kcyI6NjAwfSwicmFua2VyIjp7InVybCI6Imh0dHA6Ly9yYW5rZXIucmVsZWFzZWQuc3ZjIiwia2V5Ijoic2stMzIzMWY3OGYwNjNlMDJjYWUwZjI2MzZkYWY0YzEwZTY1ODk1YTE0NmQ2ZDBhY2VhIiwiYXZhaWxhYmxlIjp0cnVlLCJiYXRjaCI6NCwic2lsZW5jZVNlY29uZHMiOjYwMH19LCJyb3V0ZXMiOnsicGxhaW4iOnsidGFyZ2V0cyI6W3siYmFja2VuZCI6InBsYWluIiwibW9kZWwiOiJhY21lL3RpbnkiLCJ3ZWlnaHQiOjF9XSwidGFzayI6ImdlbmVyYXRlIiwibWF4TW9kZWxMZW4iOjgxOTJ9LCJlZGl0ZWQiOnsidGFyZ2V0cyI6W3siYmFja2VuZCI6ImVkaXRlZCIsIm1vZGVsIjoiZWRpdGVkIiwid2VpZ2h0IjoxfV0sInRhc2siOiJnZW5lcmF0ZSIsIm1heE1vZGVsTGVuIjoxMDI0fSwiZ2d1ZiI6eyJ0YXJnZXRzIjpbeyJiYWNrZW5kIjoiZ2d1ZiIsIm1vZGVsIjoiZ2d1ZiIsIndlaWdodCI6MX1dLCJ0YXNrIjoiZ2VuZXJhdGUiLCJtYXhNb2RlbExlbiI6ODE5Mn0sIm93bi1rZXlzIjp7InRhcmdldHMiOlt7ImJhY2tlbmQiOiJvd24ta2V5cyIsIm1vZGVsIjoib3duLWtleXMiLCJ3ZWlnaHQiOjF9XSwidGFzayI6ImdlbmVyYXRlIiwibWF4TW9kZWxMZW4iOjgxOTJ9LCJiYXNlIjp7InRhcmdldHMiOlt7ImJhY2tlbmQiOiJiYXNlIiwibW9kZWwiOiJiYXNlIiwid2VpZ2h0IjoxfV0sInRhc2siOiJnZW5lcmF0ZSIsIm1heE1vZGVsTGVuIjo4MTkyfSwicmFua2VyIjp7InRhcmdldHMiOlt7ImJhY2tlbmQiOiJyYW5rZXIiLCJtb2RlbCI6InJhbmtlciIsIndlaWdodCI6MX1dLCJ0YXNrIjoicmVyYW5rIiwibWF4TW9kZWxMZW4iOjUxMn0sImFjbWUvdGlueSI6eyJ0YXJnZXRzIjpbeyJiYWNrZW5kIjoicGxhaW4iLCJtb2RlbCI6ImFjbWUvdGlueSIsIndlaWdodCI6MX1dLCJ0YXNrIjoiZ2VuZXJhdGUiLCJtYXhNb2RlbExlbiI6ODE5Mn0sImFjbWUvcXVhbnRpemVkIjp7InRhcmdldHMiOlt7ImJhY2tlbmQiOiJnZ3VmIiwibW9kZWwiOiJnZ3VmIiwid2VpZ2h0IjoxfV0sInRhc2siOiJnZW5lcmF0ZSIsIm1heE1vZGVsTGVuIjo4MTkyfSwiYWNtZS9iYXNlIjp7InRhcmdldHMiOlt7ImJhY2tlbmQiOiJiYXNlIiwibW9kZWwiOiJiYXNlIiwid2VpZ2h0IjoxfV0sInRhc2siOiJnZW5lcmF0ZSIsIm1heE1vZGVsTGVuIjo4MTkyfSwiYWNtZS9yYW5rZXIiOnsidGFyZ2V0cyI6W3siYmFja2VuZCI6InJhbmtlciIsIm1vZGVsIjoicmFua2VyIiwid2VpZ2h0IjoxfV0sInRhc2siOiJyZXJhbmsiLCJtYXhNb2RlbExlbiI6NTEyfX0sImNvbnN1bWVycyI6eyJkZWZhdWx0Ijp7ImtleUhhc2hlcyI6WyJkNzU3ODUwMjFlYTYxMDA1ZDM0M2ZjNTc5ZDRlZWRkOWU3MmI3MDA0NTU5YTY0NjFhY2Y2YjkyY2M2N2U5MmJhIl19fX0=
type: Opaque
---
apiVersion: v1
kind: Service
metadata:
  name: single
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: gateway
    cpuinference.dev/gateway: single
  annotations:
    cpuinference.dev/applied: 76e4b47ef9
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceGateway
    name: single
    uid: a5ccc1c1-5e31-411a-b8da-ed00d43d3ee2
    controller: true
spec:
  ports:
  - name: http
    protocol: TCP
    port: 80
    targetPort: 8000
  selector:
    cpuinference.dev/component: gateway
    cpuinference.dev/gateway: single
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
  name: single
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: gateway
    cpuinference.dev/gateway: single
  annotations:
    cpuinference.dev/applied: 6d064e1821
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceGateway
    name: single
    uid: a5ccc1c1-5e31-411a-b8da-ed00d43d3ee2
    controller: true
spec:
  replicas: 1
  selector:
    matchLabels:
      cpuinference.dev/component: gateway
      cpuinference.dev/gateway: single
  template:
    metadata:
      labels:
        app.kubernetes.io/managed-by: cpuinfer
        cpuinference.dev/component: gateway
        cpuinference.dev/gateway: single
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp
        cpuinference.dev/template: a92aff5f6b
    spec:
      volumes:
      - name: tmp
        emptyDir: {}
      - name: config
        secret:
          secretName: single-gateway-config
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
