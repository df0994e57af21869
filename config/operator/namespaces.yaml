apiVersion: v1
kind: Namespace
metadata:
  name: cage-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: cage
  labels:
    cage.dev/role: sandboxes
    # The firewall needs NET_ADMIN, which the baseline level forbids.
    pod-security.kubernetes.io/enforce: privileged
