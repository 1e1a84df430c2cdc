"""`stockade job`: unattended tasks on a Kubernetes cluster.

One submission is one indexed Job, with a task for each prompt. Kubernetes queues the tasks and starts one
again if its pod is lost. `worker.py` runs in each pod, and the other modules on the user's machine.
"""
