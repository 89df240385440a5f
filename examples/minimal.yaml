# A whole service. The image, memory, context and threads are planned.
apiVersion: cpuinference.dev/v1alpha1
kind: CpuInferenceService
metadata:
  name: smollm2
spec:
  model:
    uri: HuggingFaceTB/SmolLM2-135M-Instruct
