# Qwen3 on the community image. It runs as root, so the namespace must not enforce the restricted Pod Security Standard.
# Its chat template chooses the parsers, so tool calls work and its thinking stays out of `content`.
apiVersion: cpuinference.dev/v1alpha1
kind: CpuInferenceService
metadata:
  name: qwen3
spec:
  model:
    uri: Qwen/Qwen3-0.6B
  runtime:
    image: docker.io/mekayelanik/vllm-cpu:0.20.1
