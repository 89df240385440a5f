# KEDA scales the inference service `tinyllama` by its running and waiting requests. Leave `autoscaling` unset on it.
# Set `cache.mode: PerReplica`, because the default cache keeps all replicas on one node.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: tinyllama
spec:
  scaleTargetRef:
    apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceService
    name: tinyllama
  # Without a replica there is no metric to read. To scale to zero, use `autoscaling` instead of KEDA.
  minReplicaCount: 1
  maxReplicaCount: 4
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: sum(cpuinfer_requests_in_flight{namespace="default",inference_service="tinyllama"})
        # The target number of requests per replica.
        threshold: "8"
        # Treat missing metrics as an error, and not as zero requests.
        ignoreNullValues: "false"
