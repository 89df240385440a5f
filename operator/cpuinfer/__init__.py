"""Serves language models on CPUs with vLLM, on Kubernetes and OpenShift."""

__version__ = "0.1.0"
