# A small model on openEuler's stock image, with no added capability. On arm64 it is served as float32.
apiVersion: cpuinference.dev/v1alpha1
kind: CpuInferenceService
metadata:
  name: smollm2-openeuler
spec:
  model:
    uri: HuggingFaceTB/SmolLM2-135M-Instruct
  runtime:
    image: docker.io/openeuler/vllm-cpu:0.9.1-oe2403lts
  resources:
    limits:
      cpu: 4
      memory: 5G
