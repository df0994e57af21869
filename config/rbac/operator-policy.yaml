# RBAC cannot say which volumes the operator may delete. This does: those that
# "cage delete" has marked, with a mark that the operator cannot make.
# Of the sandboxes, it may create and delete only caches.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: cage-operator
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [persistentvolumeclaims]
      - apiGroups: [cage.dev]
        apiVersions: ["*"]
        operations: [CREATE, DELETE]
        resources: [agentsandboxes]
  matchConditions:
    - name: is-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:cage-system:cage-operator'
  variables:
    - name: isSandbox
      expression: request.resource.resource == 'agentsandboxes'
    - name: oldMark
      expression: "oldObject == null ? '' : oldObject.metadata.?annotations[?'cage.dev/expires'].orValue('')"
  validations:
    - expression: "!variables.isSandbox || (object == null ? oldObject : object).metadata.?labels[?'cage.dev/cache'].hasValue()"
      reason: Forbidden
      message: cage's operator may create and delete only the sandboxes that are caches
    - expression: variables.isSandbox || request.operation != 'DELETE' || variables.oldMark != ''
      reason: Forbidden
      message: cage's operator may delete only volumes that "cage delete" has marked
    - expression: request.operation == 'DELETE' || object.metadata.?annotations[?'cage.dev/expires'].orValue('') == variables.oldMark
      reason: Forbidden
      message: cage's operator may not mark a volume, or change its mark
    # The garbage collector would delete a volume whose owner is gone.
    - expression: >-
        request.operation != 'UPDATE' ||
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([])
      reason: Forbidden
      message: cage's operator may not give a volume an owner
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: cage-operator
spec:
  policyName: cage-operator
  validationActions: [Deny]
