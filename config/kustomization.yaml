# "cage up" and "cage install" apply these in order, with the operator's image
# and the cage-settings Secret filled in. Each role follows the policy that limits it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crd/cage.dev_agentsandboxes.yaml
  - operator/namespaces.yaml
  - rbac/operator-policy.yaml
  - rbac/role.yaml
  - rbac/account.yaml
  - rbac/metrics-role.yaml
  - rbac/user-policy.yaml
  - rbac/user-role.yaml
  - operator/deployment.yaml
