apiVersion: cpuinference.dev/v1alpha1
kind: CpuInferenceService
metadata:
  name: qwen
spec:
  model:
    uri: Qwen/Qwen3-4B-GGUF
---
apiVersion: cpuinference.dev/v1alpha1
kind: CpuInferenceService
metadata:
  name: embed
spec:
  model:
    uri: sentence-transformers/all-MiniLM-L6-v2
---
apiVersion: cpuinference.dev/v1alpha1
kind: CpuInferenceService
metadata:
  name: rerank
spec:
  model:
    uri: cross-encoder/ms-marco-MiniLM-L6-v2
---
apiVersion: cpuinference.dev/v1alpha1
kind: CpuInferenceGateway
metadata:
  name: ai
spec:
  aliases:
    - name: chat
      services: [{name: qwen}]
  consumers:
    - name: support
      models: [chat, embed, rerank]
      limits: {concurrentRequests: 4, tokensPerMinute: 20000}
    - name: search
      models: [embed, rerank]
    - name: webui
      models: [chat]
      limits: {concurrentRequests: 8}
