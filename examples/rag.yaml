# The three models of retrieval-augmented generation. docs/rag.md has a client.
apiVersion: cpuinference.dev/v1alpha1
kind: CpuInferenceService
metadata:
  name: chat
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
