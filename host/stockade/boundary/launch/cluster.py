"""What `stockade job` takes from the kubernetes runner: its client, and the parts that every pod has."""

from stockade_runner.kubernetes import pods
from stockade_runner.kubernetes.cluster import Cluster, ClusterError, Object, tolerating

__all__ = ["Cluster", "ClusterError", "Object", "pods", "tolerating"]
