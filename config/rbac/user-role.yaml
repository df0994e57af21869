# For people who may use sandboxes and may not read credentials. Give it with a
# RoleBinding in the user's namespace. user-policy.yaml narrows what RBAC cannot.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cage-user
rules:
  # "use" permits no request. It is how the policy knows who holds this role.
  - apiGroups: [cage.dev]
    resources: [agentsandboxes]
    verbs: [use, get, list, watch, create, update, patch, delete]
  # "cage delete" removes the pod, and marks or removes the volumes.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # A WebSocket starts with GET, and SPDY with POST.
  - apiGroups: [""]
    resources: [pods/exec, pods/attach, pods/portforward]
    verbs: [get, create]
  # "cage allow-secret --all" keeps a repository's exceptions in one.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, update]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
