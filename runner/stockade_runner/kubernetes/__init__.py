"""The runner that confines each launch in a pod on a Kubernetes cluster."""

from stockade_runner.kubernetes.runner import KubernetesRunner

__all__ = ["KubernetesRunner"]
