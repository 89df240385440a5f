# TinyLlama on Red Hat's CPU image. Both Secrets are in the service's namespace:
#   kubectl create secret generic hf-secret --from-literal=HF_TOKEN=...
#   kubectl create secret docker-registry docker-secret --docker-server=registry.redhat.io ...
apiVersion: cpuinference.dev/v1alpha1
kind: CpuInferenceService
metadata:
  name: tinyllama
spec:
  model:
    uri: TinyLlama/TinyLlama-1.1B-Chat-v1.0
    tokenSecretRef:
      name: hf-secret
  runtime:
    image: registry.redhat.io/rhaii/vllm-cpu-rhel9:3.4.0
    imagePullSecrets:
      - name: docker-secret
