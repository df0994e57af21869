# Keeps the holders of cage-user from the credentials and above the minimum policy. It leaves
# everyone else alone, and whoever may read the namespace's Secrets anyway.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: cage-user
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: ["*"]
        resources: [pods, pods/*, persistentvolumeclaims, configmaps]
      - apiGroups: [cage.dev]
        apiVersions: ["*"]
        operations: ["*"]
        resources: [agentsandboxes, agentsandboxes/*]
  matchConditions:
    - name: holds-the-user-role
      expression: >-
        authorizer.group('cage.dev').resource('agentsandboxes').namespace(request.namespace).check('use').allowed()
    - name: cannot-read-secrets
      expression: >-
        !authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
  variables:
    - name: target
      expression: >-
        request.resource.resource + (request.?subResource.orValue('') == '' ? '' : '/' + request.subResource)
    - name: deleting
      expression: request.operation == 'DELETE'
    - name: entering
      expression: variables.target in ['pods/exec', 'pods/attach']
    # The policy sees only the name of a pod that is entered. A sandbox's ends in a hash.
    - name: hashed
      expression: request.?name.orValue('').matches('-[0-9a-f]{12}$')
    # These take no argument and print no credential: "cage logs", "cage diff" and "cage pull" need them.
    - name: fixedCommand
      expression: >-
        variables.target == 'pods/exec' && !object.?tty.orValue(false) &&
        [object.?container.orValue('')] + object.?command.orValue([]) in [
          ['egress', '/usr/local/bin/cage-egress', 'audit'],
          ['dispatcher', '/usr/local/bin/cage-dispatcher', 'audit'],
          ['dispatcher', '/usr/local/bin/cage-dispatcher', 'diff'],
          ['dispatcher', '/usr/local/bin/cage-dispatcher', 'compare'],
          ['dispatcher', '/usr/local/bin/cage-dispatcher', 'refs'],
          ['dispatcher', '/usr/local/bin/cage-dispatcher', 'receive'],
          ['dispatcher', '/usr/local/bin/cage-dispatcher', 'export']]
    - name: oldRole
      expression: "oldObject == null ? '' : oldObject.metadata.?labels[?'cage.dev/role'].orValue('')"
    # "cage delete" and "cage restore" change these two annotations, and nothing else.
    - name: marking
      expression: >-
        variables.target == 'persistentvolumeclaims' && request.operation == 'UPDATE' && variables.oldRole in ['workspace', 'state'] &&
        object.spec == oldObject.spec && object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        [object, oldObject].all(one, one.metadata.?annotations.orValue({}).all(key,
          key in ['cage.dev/expires', 'cage.dev/deleted-sandbox'] ||
          object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key]))
  validations:
    # A ClusterRoleBinding must not open other teams' pods.
    - expression: namespaceObject.metadata.?labels[?'cage.dev/role'].orValue('') == 'sandboxes'
      reason: Forbidden
      message: the role cage-user works only in a namespace with the label cage.dev/role=sandboxes
    - expression: >-
        variables.target in ['pods/exec', 'pods/attach', 'pods/portforward', 'configmaps', 'agentsandboxes'] ||
        (variables.deleting && variables.target in ['pods', 'persistentvolumeclaims']) || variables.marking
      reason: Forbidden
      message: only cage's operator makes or changes pods, volumes and statuses here; change the AgentSandbox's spec
    - expression: "!variables.entering || object.?container.orValue('') == 'agent' || variables.fixedCommand"
      reason: Forbidden
      message: the role cage-user may enter only the container "agent", and must name it
    - expression: request.operation != 'CONNECT' || variables.hashed
      reason: Forbidden
      message: the role cage-user may reach only sandboxes' pods
    - expression: >-
        !(variables.target in ['pods', 'persistentvolumeclaims']) || !variables.deleting ||
        variables.oldRole in ['sandbox', 'workspace', 'state']
      reason: Forbidden
      message: the role cage-user may delete only sandboxes' pods and volumes
    - expression: >-
        variables.target != 'configmaps' ||
        (variables.hashed && request.name.startsWith('waivers-') && (oldObject == null || variables.oldRole == 'waivers'))
      reason: Forbidden
      message: the role cage-user may write only the ConfigMaps that hold a repository's exceptions
    # A pod that outlived its AgentSandbox would keep its policy through any change of the minimum policy or the credentials.
    - expression: >-
        variables.target != 'agentsandboxes' || (variables.deleting ?
          dyn(request.options).?propagationPolicy.orValue('') != 'Orphan' && !dyn(request.options).?orphanDependents.orValue(false) :
          object.metadata.?finalizers.orValue([]).all(f, oldObject != null && f in oldObject.metadata.?finalizers.orValue([])))
      reason: Forbidden
      message: the role cage-user may not orphan a sandbox's pod, or add a finalizer to a sandbox
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: cage-user
spec:
  policyName: cage-user
  validationActions: [Deny]
