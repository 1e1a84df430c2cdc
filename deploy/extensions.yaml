# What `stockade --runner kubernetes` needs. Keep nothing else in this namespace, and no Secret: whoever may
# create a Job here can read every Secret here, and can reach the other users' extensions.
apiVersion: v1
kind: Namespace
metadata:
  name: stockade-extensions
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: stockade-user, namespace: stockade-extensions}
rules:
  # Each extension is a Job of one pod. The host patches its deadline to keep it alive.
  - {apiGroups: [batch], resources: [jobs], verbs: [create, patch, delete]}
  # These tell the host when the pod runs, or why it does not.
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  # This carries the code and the extension's socket. Newer clusters ask for `create` as well as `get`.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  # An extension's data folder is a claim, which is deleted after the extension is removed.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: stockade-user, namespace: stockade-extensions}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: stockade-user}
subjects:
  # Put your own group here.
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: stockade-users}
---
# A second wall, on clusters that enforce it. The pods have no network without it either.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: no-network, namespace: stockade-extensions}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
