apiVersion: v1
kind: Namespace
metadata:
  name: cpuinfer-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
