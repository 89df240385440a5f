apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "cpuinfer.name" . }}-edit
  labels:
    {{- include "cpuinfer.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [cpuinference.dev]
    resources: [cpuinferenceservices, cpuinferencegateways]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [cpuinference.dev]
    resources: [cpuinferenceservices/scale, cpuinferencegateways/scale]
    verbs: [get, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "cpuinfer.name" . }}-view
  labels:
    {{- include "cpuinfer.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [cpuinference.dev]
    resources: [cpuinferenceservices, cpuinferencegateways]
    verbs: [get, list, watch]
  - apiGroups: [cpuinference.dev]
    resources: [cpuinferenceservices/status, cpuinferenceservices/scale, cpuinferencegateways/status, cpuinferencegateways/scale]
    verbs: [get]
