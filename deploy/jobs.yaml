# What `stockade job` needs, besides the Secret `stockade-keys`. See docs/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: stockade-jobs
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ConfigMap
metadata: {name: stockade, namespace: stockade-jobs}
data:
  # The team's policy, which caps every task. See docs/teams.md.
  policy.toml: |
    runners = ["bwrap", "landlock"]
  # The settings that each task starts with. See docs/settings.md.
  settings.toml: |
    # model = "anthropic/claude-sonnet-5-5"

    # A restricted pod has no user namespaces, so commands run on the landlock runner, which cannot protect a
    # path inside the workspace. A task's workspace is a fresh clone that holds no secret and is thrown away.
    # Without this line, a task in such a pod is refused.
    accept_unprotected_workspace = true

    [approval]
    autonomy = "autonomous"  # Nobody is there to ask.
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: stockade-task, namespace: stockade-jobs}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: stockade-task, namespace: stockade-jobs}
rules:
  # A task stores its result in new ConfigMaps. It can change none, and its commands cannot read its token.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: stockade-task, namespace: stockade-jobs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: stockade-task}
subjects:
  - {kind: ServiceAccount, name: stockade-task, namespace: stockade-jobs}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: stockade-user, namespace: stockade-jobs}
rules:
  # `cancel` patches a Job's deadline.
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, create, patch]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: stockade-user, namespace: stockade-jobs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: stockade-user}
subjects:
  # Put your own group here. Its members could write a Job of their own that prints the keys.
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: stockade-users}
---
# Nothing needs to connect to a task.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: no-ingress, namespace: stockade-jobs}
spec:
  podSelector: {}
  policyTypes: [Ingress]
