# A GGUF is served by llama.cpp. Without a quantization, the operator takes Q4_K_M.
apiVersion: cpuinference.dev/v1alpha1
kind: CpuInferenceService
metadata:
  name: qwen
spec:
  model:
    uri: Qwen/Qwen3-4B-GGUF
    quantization: Q4_K_M
