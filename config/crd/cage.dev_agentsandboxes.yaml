---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: agentsandboxes.cage.dev
spec:
  group: cage.dev
  names:
    kind: AgentSandbox
    listKind: AgentSandboxList
    plural: agentsandboxes
    shortNames:
    - asb
    singular: agentsandbox
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.repo
      name: Repo
      type: string
    - jsonPath: .spec.branch
      name: Branch
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.agent.state
      name: Agent
      type: string
    - jsonPath: .status.agent.task
      name: Task
      priority: 1
      type: string
    - jsonPath: .status.pullRequest.checks
      name: Checks
      priority: 1
      type: string
    - jsonPath: .status.task.round
      name: Round
      priority: 1
      type: integer
    - jsonPath: .status.networkMode
      name: Network
      priority: 1
      type: string
    - jsonPath: .status.refusals
      name: Refusals
      priority: 1
      type: integer
    - jsonPath: .status.podName
      name: Pod
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          AgentSandbox is a pod in which a coding agent works on one branch of one
          repository. Deleting it with kubectl keeps its workspace; a new one on the same
          repository and branch gets that workspace back.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              Spec is what the sandbox works on and what it may do. Each field is
              immutable, live (in force within seconds), or applied at the next restart.
            properties:
              agent:
                default: {}
                description: Agent is what runs in the sandbox.
                properties:
                  args:
                    description: 'Args are added to the agent''s command. Default:
                      none. Live: they apply when the agent next starts.'
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  image:
                    description: |-
                      Image is the agent's container image. It needs a shell and git, and tmux for
                      "cage attach". Default: the instance's image. Applied at the next restart.
                    maxLength: 512
                    pattern: ^[A-Za-z0-9][A-Za-z0-9._:/@-]*$
                    type: string
                  model:
                    description: |-
                      Model is given to the agent as --model. Default: the credential's, or else the agent's own choice.
                      Live: it applies when the agent next starts.
                    pattern: ^[A-Za-z0-9][\]\[A-Za-z0-9_./:@-]{0,255}$
                    type: string
                  name:
                    default: claude
                    description: |-
                      Name is claude, codex, gemini, opencode, pi, copilot, none, or a name for Profile. Default: claude.
                      Live: it applies when the agent next starts.
                    maxLength: 40
                    pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                    type: string
                  profile:
                    description: |-
                      Profile describes an agent of your own. Default: the built-in profile of Name.
                      Live: it applies when the agent next starts.
                    properties:
                      carry:
                        description: 'Carry lists the files and folders that "cage
                          create --carry" copies from the user''s home folder. Default:
                          none.'
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: set
                      command:
                        description: |-
                          Command starts the agent on a terminal. In every command, {conversation} stands
                          for a UUID that names the conversation.
                        items:
                          type: string
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      continue:
                        description: 'Continue is Run for the last conversation. Default:
                          "cage run --continue" is refused.'
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      env:
                        description: 'Env is set for every command in the sandbox.
                          Default: none.'
                        items:
                          description: Variable is an environment variable.
                          properties:
                            name:
                              description: Name is the variable's name.
                              type: string
                            value:
                              description: 'Value is its value. The agent can read
                                it, so it is no place for a secret. Default: empty.'
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      files:
                        description: 'Files are written before the agent starts, where
                          they do not exist. Default: none.'
                        items:
                          description: File is a file in the home folder.
                          properties:
                            content:
                              description: Content is its text.
                              type: string
                            path:
                              description: Path is relative to the home folder. If
                                a folder or the file is named cage, it is written
                                at every start.
                              type: string
                          required:
                          - content
                          - path
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - path
                        x-kubernetes-list-type: map
                      hosts:
                        description: 'Hosts are further hosts or *.suffixes that the
                          agent needs, allowed in every mode. Default: none.'
                        items:
                          type: string
                        maxItems: 32
                        type: array
                        x-kubernetes-list-type: set
                      instructions:
                        description: |-
                          Instructions is the file from which the agent takes its user's standing
                          instructions. cage keeps a section there on the branch and the rules. Default: none.
                        type: string
                      model:
                        description: 'Model is the API that counts as allowed, and
                          whose key the agent needs: anthropic, openai or gemini.
                          Default: none.'
                        enum:
                        - anthropic
                        - openai
                        - gemini
                        type: string
                      node:
                        description: 'Node is the version of Node.js that runs the
                          commands, whichever the project has. Default: the one on
                          PATH.'
                        pattern: ^[0-9][0-9.]{0,15}$
                        type: string
                      output:
                        description: 'Output is claude-stream-json if Run prints Claude
                          Code''s events. Default: text.'
                        enum:
                        - claude-stream-json
                        type: string
                      package:
                        description: |-
                          Package is an npm package, with its version, that provides the commands. If the
                          image lacks that version, it is installed into the home folder at first use. Default: none.
                        maxLength: 256
                        type: string
                      providers:
                        description: 'Providers are the other ways in which the agent
                          can reach a model. Without Model, it gets all that have
                          a credential. Default: none.'
                        items:
                          description: |-
                            Provider points an agent at a provider. In its values, {url}, {key}, {variable}, {region}, {project} and {model}
                            stand for the credential's. A variable that would lack one of them is left out.
                          properties:
                            args:
                              description: 'Args are added to the agent''s commands.
                                Default: none.'
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            env:
                              description: 'Env is set for every command in the sandbox.
                                Default: none.'
                              items:
                                description: Variable is an environment variable.
                                properties:
                                  name:
                                    description: Name is the variable's name.
                                    type: string
                                  value:
                                    description: 'Value is its value. The agent can
                                      read it, so it is no place for a secret. Default:
                                      empty.'
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            names:
                              description: Names are among anthropic, openai, gemini,
                                chatgpt, bedrock, vertex, azure, openrouter, ollama
                                and gateway.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - names
                          type: object
                        maxItems: 16
                        type: array
                        x-kubernetes-list-type: atomic
                      resume:
                        description: 'Resume is Command for the last conversation.
                          Default: always start a new one.'
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      run:
                        description: 'Run starts the agent without a terminal, with
                          the prompt on stdin. Default: "cage run" is refused.'
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      tools:
                        additionalProperties:
                          type: string
                        description: 'Tools are installed as the sandbox''s own are,
                          and can provide the commands. Default: none.'
                        maxProperties: 8
                        type: object
                    required:
                    - command
                    type: object
                  provider:
                    description: |-
                      Provider names the credential with which the agent calls its model. Default: the narrowest
                      that it can use, and among equals its maker's own. Live: it applies when the agent next starts.
                    maxLength: 40
                    type: string
                  stopAfterRun:
                    description: |-
                      StopAfterRun suspends the sandbox once the run with this ID has ended.
                      "cage run --stop-when-done" sets it, and "cage start" clears it. Default: none. Live.
                    maxLength: 64
                    type: string
                  task:
                    description: |-
                      Task is work that the cluster gives the agent, and sees through. Default: none.
                      Live: another id, prompt or issue is a new task.
                    properties:
                      continue:
                        description: 'Continue begins in the agent''s last conversation.
                          Default: false.'
                        type: boolean
                      id:
                        description: 'ID tells the task from an earlier one with the
                          same prompt and issue. Default: none.'
                        maxLength: 64
                        type: string
                      issue:
                        description: 'Issue is the number of an issue to resolve,
                          with a pull request that links it. Default: none.'
                        format: int32
                        minimum: 1
                        type: integer
                      maxRounds:
                        description: 'MaxRounds caps the rounds, the first among them.
                          Raising it lets the task go on. Default: 10.'
                        format: int32
                        maximum: 100
                        minimum: 1
                        type: integer
                      prompt:
                        description: 'Prompt says what to do. It comes after the issue,
                          if there is one. Default: none.'
                        maxLength: 65536
                        minLength: 1
                        type: string
                      stopBetweenRounds:
                        description: 'StopBetweenRounds stops the sandbox whenever
                          the agent has no round and nobody is connected. Default:
                          false.'
                        type: boolean
                      timeout:
                        description: 'Timeout caps the time from the first round on,
                          such as 8h. Raising it lets the task go on. Default: 24h.'
                        pattern: ^([0-9]{1,4}[hms]){1,3}$
                        type: string
                      untilGreen:
                        description: |-
                          UntilGreen gives the agent another round when its pull request's checks fail, when someone with
                          write access reviews or comments, and when it conflicts with its base. Default: false.
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: a task needs a prompt or an issue
                      rule: has(self.prompt) || has(self.issue)
                  version:
                    description: |-
                      Version is that of the agent's npm package, or a tag such as latest. Default: the profile's.
                      Live: it is installed when the agent next starts.
                    pattern: ^[A-Za-z0-9][A-Za-z0-9.+-]{0,63}$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: name must be claude, codex, gemini, opencode, pi, copilot
                    or none, unless there is a profile
                  rule: has(self.profile) || !has(self.name) || self.name in ['claude',
                    'codex', 'gemini', 'opencode', 'pi', 'copilot', 'none']
              approvals:
                default: []
                description: 'Approvals answer the requests in the status. The administrator''s
                  minimum policy holds for them too. Default: none. Live.'
                items:
                  description: Approval is the user's answer to a request.
                  properties:
                    answeredAt:
                      description: 'AnsweredAt is shown in reports. Default: unknown.'
                      format: date-time
                      pattern: ^[1-8][0-9-]{9}T[0-9:]{8}([.][0-9]{1,9})?(Z|[+-][01][0-9]:[0-5][0-9])$
                      type: string
                    denied:
                      description: 'Denied makes the answer a no. Default: false.'
                      type: boolean
                    expiresAt:
                      description: 'ExpiresAt ends the answer. Default: never.'
                      format: date-time
                      pattern: ^[1-8][0-9-]{9}T[0-9:]{8}([.][0-9]{1,9})?(Z|[+-][01][0-9]:[0-5][0-9])$
                      type: string
                    finding:
                      description: Finding is the fingerprint of a finding of the
                        secret scan to let through.
                      pattern: ^[0-9a-f]{16}$
                      type: string
                    forcePushOver:
                      description: ForcePushOver is a commit. While that is the branch's
                        tip, a push may discard any of the branch's commits.
                      pattern: ^[0-9a-f]{40,64}$
                      type: string
                    host:
                      description: Host is one host to reach, on Port, as in an allow
                        rule.
                      maxLength: 255
                      type: string
                    methods:
                      description: 'Methods go with Host. Default: all.'
                      items:
                        type: string
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: atomic
                    path:
                      description: Path is a protected path that a push may change,
                        from the repository's root. It is no pattern.
                      maxLength: 512
                      type: string
                    pathPrefix:
                      description: 'PathPrefix goes with Host. Default: all.'
                      maxLength: 1024
                      pattern: ^/[^\s?#]*$
                      type: string
                    port:
                      description: 'Port goes with Host. Default: 80 and 443.'
                      format: int32
                      maximum: 65535
                      minimum: 1
                      type: integer
                    private:
                      description: 'Private lets Host be on a private address. Default:
                        false.'
                      type: boolean
                    rawTCP:
                      description: 'RawTCP passes any protocol to Host and Port, unscanned.
                        Default: false.'
                      type: boolean
                    readRepo:
                      description: ReadRepo is the URL of a private repository that
                        git may fetch.
                      maxLength: 512
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: an approval has exactly one of host, readRepo, path,
                      forcePushOver and finding
                    rule: '[has(self.host), has(self.readRepo), has(self.path), has(self.forcePushOver),
                      has(self.finding)].exists_one(set, set)'
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              base:
                description: |-
                  Base is the branch, tag or commit that Branch starts from when the git host does
                  not have it yet. Default: the repository's default branch. Immutable.
                maxLength: 250
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: must be a valid git branch name, without refs/ in front
                  rule: '!self.matches(''[\\x00-\\x20\\x7f~^:?*\\[\\\\]|\\.\\.|@\\{|//|^[-/]|[/.]$|(^|/)\\.|\\.lock(/|$)|^refs/|^(HEAD|@)$'')'
              branch:
                description: |-
                  Branch is the only branch that the sandbox can push to. It cannot be the
                  repository's default branch. Required; immutable.
                maxLength: 250
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: branch is immutable
                  rule: self == oldSelf
                - message: must be a valid git branch name, without refs/ in front
                  rule: '!self.matches(''[\\x00-\\x20\\x7f~^:?*\\[\\\\]|\\.\\.|@\\{|//|^[-/]|[/.]$|(^|/)\\.|\\.lock(/|$)|^refs/|^(HEAD|@)$'')'
              budget:
                description: Budget limits what model calls may use. The call that
                  passes it is the last. Live.
                properties:
                  daily:
                    description: 'Daily is for each day, from midnight in UTC. Default:
                      no limit.'
                    pattern: ^(\$[0-9]{1,7}(\.[0-9]{1,6})?|[0-9]{1,12}(\.[0-9]{1,6})?(
                      ?(usd|USD)|[kMB]|[kMB]? tokens))$
                    type: string
                  total:
                    description: 'Total is for the life of the workspace, such as
                      20usd, $20 or 5M tokens. Default: no limit.'
                    pattern: ^(\$[0-9]{1,7}(\.[0-9]{1,6})?|[0-9]{1,12}(\.[0-9]{1,6})?(
                      ?(usd|USD)|[kMB]|[kMB]? tokens))$
                    type: string
                type: object
              commands:
                description: Commands are rails for the agent's commands.
                properties:
                  deny:
                    description: |-
                      Deny lists commands by their first words, such as "npm publish". They are refused when the agent, or a script, runs
                      them by name. That guards against accidents, and is no boundary. Default: none. Applied at the next restart.
                    items:
                      maxLength: 256
                      pattern: ^[A-Za-z0-9_][A-Za-z0-9_.+-]*( [A-Za-z0-9_@%+=:,./-]+)*$
                      type: string
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: set
                type: object
              credentials:
                description: |-
                  Credentials names the credentials that the sandbox may use beside its git host
                  token; each must be granted to its repository. Default: its agent's model key,
                  and every MCP server and credential for another host that is granted to its repository. Live.
                items:
                  maxLength: 40
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              engine:
                description: |-
                  Engine gives the agent docker and compose, on a rootless Podman behind the same firewall.
                  The instance's administrator must permit it. Default: false. Applied at the next restart.
                type: boolean
              env:
                description: |-
                  Env is set for the agent, for Setup and for every command. The agent can read it, so
                  it is no place for a credential. A value may use $HOME, $PATH and the variables before it; any other $ is text.
                  A PATH goes in front of the image's. Default: none. Live: it applies to the next command.
                items:
                  description: Variable is an environment variable.
                  properties:
                    name:
                      description: Name is the variable's name.
                      type: string
                    value:
                      description: 'Value is its value. The agent can read it, so
                        it is no place for a secret. Default: empty.'
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 128
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              forge:
                description: Forge says what the agent can do through the git host's
                  API beyond its own pull request.
                properties:
                  botCommands:
                    description: |-
                      BotCommands lets the agent set the labels and write the comments that merge and deploy
                      bots obey, such as "automerge" and "/merge". Default: false. Live.
                    type: boolean
                  ignoredRules:
                    description: |-
                      IgnoredRules are types of rules in GitHub's rulesets that cage does not know, and that do not keep
                      pushes off a branch. Any other unknown rule makes the branch count as protected. Default: none. Live.
                    items:
                      maxLength: 100
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: set
                  writeIssues:
                    description: 'WriteIssues lets the agent open and comment on the
                      repository''s issues. Default: false. Live.'
                    type: boolean
                type: object
              git:
                default: {}
                description: Git says what the agent can fetch and push.
                properties:
                  forcePush:
                    default: Own
                    description: |-
                      ForcePush says which commits a push may discard: Own (those that this sandbox
                      pushed), Always (any on its branch) or Never. Default: Own. Live.
                    enum:
                    - Own
                    - Always
                    - Never
                    type: string
                  protectedPaths:
                    description: |-
                      ProtectedPaths are patterns, as in .gitignore but without "!", for files that a push cannot
                      change. They add to the defaults: the files of CI systems, merge bots, agents, editors and git
                      hooks, and .cage.yaml. Default: none. Live.
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: 'a pattern takes no leading ! or #, and no [:class:];
                          list what a push may change in unprotectedPaths'
                        rule: '!self.startsWith(''!'') && !self.startsWith(''#'')
                          && !self.contains(''[:'')'
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: set
                  push:
                    default: true
                    description: 'Push, when false, makes a read-only sandbox, which
                      changes nothing on the git host. Default: true. Live.'
                    type: boolean
                  readRepos:
                    description: |-
                      ReadRepos are the URLs of other private repositories on the same host that git may
                      fetch, such as submodules. The sandbox's token must be granted to them too. Default: none. Live.
                    items:
                      maxLength: 512
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: set
                  unprotectedPaths:
                    description: |-
                      UnprotectedPaths are patterns of the same kind, for files that a push can change although a
                      default or ProtectedPaths covers them. Default: none. Live.
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: set
                type: object
              idleTimeout:
                description: |-
                  IdleTimeout stops the sandbox once nobody has been connected, and nothing has worked, for that long,
                  such as 30m. 0 is never. Default: 4h. Live.
                pattern: ^(0|([0-9]{1,4}[hms]){1,3})$
                type: string
              leases:
                description: |-
                  Leases keep the pod of a stopped sandbox until they expire. A command that only reads
                  a stopped sandbox holds one, and leaves Suspended alone. Default: none. Live.
                items:
                  description: Lease is one command's hold on the pod of a stopped
                    sandbox.
                  properties:
                    expiresAt:
                      description: ExpiresAt is when it ends, unless it is renewed.
                      format: date-time
                      pattern: ^[1-8][0-9-]{9}T[0-9:]{8}([.][0-9]{1,9})?(Z|[+-][01][0-9]:[0-5][0-9])$
                      type: string
                    name:
                      description: Name tells it from other commands' leases.
                      maxLength: 64
                      type: string
                  required:
                  - expiresAt
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              network:
                default: {}
                description: Network says which hosts the agent can reach.
                properties:
                  allow:
                    description: 'Allow lists what the agent can reach beyond what
                      the mode grants. Default: none. Live.'
                    items:
                      description: Rule matches requests by host and, optionally,
                        port, method and path.
                      properties:
                        expiresAt:
                          description: |-
                            ExpiresAt ends the rule, and the connections that it allowed, at a time such as
                            2030-01-31T12:00:00Z. Default: never.
                          format: date-time
                          pattern: ^[1-8][0-9-]{9}T[0-9:]{8}([.][0-9]{1,9})?(Z|[+-][01][0-9]:[0-5][0-9])$
                          type: string
                        host:
                          description: |-
                            Host is a host name, an IP address, or *.suffix, which matches every subdomain
                            of the suffix and not the suffix itself. In a deny rule, either covers the name and
                            all below it. Letter case does not matter.
                          maxLength: 255
                          pattern: ^((\*\.)?[^\s/*@:?#]+|\[?[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*\]?)$
                          type: string
                        methods:
                          description: 'Methods limits the rule to these HTTP methods.
                            Default: all.'
                          items:
                            maxLength: 20
                            pattern: ^[A-Za-z]+$
                            type: string
                          maxItems: 16
                          type: array
                          x-kubernetes-list-type: set
                        name:
                          description: Name identifies the rule in its list and in
                            audit lines.
                          maxLength: 63
                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                          type: string
                        pathPrefix:
                          description: 'PathPrefix limits the rule to a path and all
                            below it: /a matches /a and /a/b, not /ab. Default: all.'
                          maxLength: 1024
                          pattern: ^/[^\s?#]*$
                          type: string
                        ports:
                          description: 'Ports limits the rule to these ports. Default:
                            80 and 443 in an allow rule, all in a deny rule.'
                          items:
                            format: int32
                            maximum: 65535
                            minimum: 1
                            type: integer
                          maxItems: 32
                          type: array
                          x-kubernetes-list-type: set
                        private:
                          description: 'Private lets the host be on a private, loopback
                            or cluster address. Default: false.'
                          type: boolean
                        rawTCP:
                          description: 'RawTCP passes any protocol to the rule''s
                            ports, unscanned. It cannot name a git host. Default:
                            false.'
                          type: boolean
                        startsAt:
                          description: 'StartsAt suspends a deny rule until a time.
                            "cage allow --for" sets it. Default: at once.'
                          format: date-time
                          pattern: ^[1-8][0-9-]{9}T[0-9:]{8}([.][0-9]{1,9})?(Z|[+-][01][0-9]:[0-5][0-9])$
                          type: string
                      required:
                      - host
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: a rawTCP rule needs ports, and takes no methods or
                          pathPrefix
                        rule: '!(has(self.rawTCP) && self.rawTCP) || (has(self.ports)
                          && size(self.ports) > 0 && !has(self.methods) && !has(self.pathPrefix))'
                    maxItems: 256
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  deny:
                    description: 'Deny lists what the agent can never reach. Default:
                      none. Live.'
                    items:
                      description: Rule matches requests by host and, optionally,
                        port, method and path.
                      properties:
                        expiresAt:
                          description: |-
                            ExpiresAt ends the rule, and the connections that it allowed, at a time such as
                            2030-01-31T12:00:00Z. Default: never.
                          format: date-time
                          pattern: ^[1-8][0-9-]{9}T[0-9:]{8}([.][0-9]{1,9})?(Z|[+-][01][0-9]:[0-5][0-9])$
                          type: string
                        host:
                          description: |-
                            Host is a host name, an IP address, or *.suffix, which matches every subdomain
                            of the suffix and not the suffix itself. In a deny rule, either covers the name and
                            all below it. Letter case does not matter.
                          maxLength: 255
                          pattern: ^((\*\.)?[^\s/*@:?#]+|\[?[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*\]?)$
                          type: string
                        methods:
                          description: 'Methods limits the rule to these HTTP methods.
                            Default: all.'
                          items:
                            maxLength: 20
                            pattern: ^[A-Za-z]+$
                            type: string
                          maxItems: 16
                          type: array
                          x-kubernetes-list-type: set
                        name:
                          description: Name identifies the rule in its list and in
                            audit lines.
                          maxLength: 63
                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                          type: string
                        pathPrefix:
                          description: 'PathPrefix limits the rule to a path and all
                            below it: /a matches /a and /a/b, not /ab. Default: all.'
                          maxLength: 1024
                          pattern: ^/[^\s?#]*$
                          type: string
                        ports:
                          description: 'Ports limits the rule to these ports. Default:
                            80 and 443 in an allow rule, all in a deny rule.'
                          items:
                            format: int32
                            maximum: 65535
                            minimum: 1
                            type: integer
                          maxItems: 32
                          type: array
                          x-kubernetes-list-type: set
                        private:
                          description: 'Private lets the host be on a private, loopback
                            or cluster address. Default: false.'
                          type: boolean
                        rawTCP:
                          description: 'RawTCP passes any protocol to the rule''s
                            ports, unscanned. It cannot name a git host. Default:
                            false.'
                          type: boolean
                        startsAt:
                          description: 'StartsAt suspends a deny rule until a time.
                            "cage allow --for" sets it. Default: at once.'
                          format: date-time
                          pattern: ^[1-8][0-9-]{9}T[0-9:]{8}([.][0-9]{1,9})?(Z|[+-][01][0-9]:[0-5][0-9])$
                          type: string
                      required:
                      - host
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: a rawTCP rule needs ports, and takes no methods or
                          pathPrefix
                        rule: '!(has(self.rawTCP) && self.rawTCP) || (has(self.ports)
                          && size(self.ports) > 0 && !has(self.methods) && !has(self.pathPrefix))'
                    maxItems: 256
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    x-kubernetes-validations:
                    - message: private and rawTCP belong in allow rules
                      rule: self.all(r, !(has(r.private) && r.private) && !(has(r.rawTCP)
                        && r.rawTCP))
                  mode:
                    default: RestrictWrites
                    description: |-
                      Mode is Open (read and write any public host), RestrictWrites (read any public
                      host within ReadAllowance, write to allowed ones) or Allowlist (allowed hosts only). The sandbox's
                      repository and its agent's model API count as allowed. Default: RestrictWrites. Live.
                      An administrator's minimum policy may make it stricter; status.networkMode is the one in force.
                    enum:
                    - Open
                    - RestrictWrites
                    - Allowlist
                    type: string
                  readAllowance:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      ReadAllowance is how much the addresses, headers and git requests of reads of unlisted hosts may
                      carry out in RestrictWrites mode, over the life of the workspace. Default: 48Ki. Live.
                    maxLength: 32
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: write it as a whole number above zero, as in 256Ki
                        or 1Mi
                      rule: 'type(self) == int ? self > 0 : self.matches(''^[1-9][0-9]{0,8}([KMG]i|[kMG])?$'')'
                type: object
              pod:
                description: Pod sizes and places the pod. Applied at the next restart.
                properties:
                  imagePullSecrets:
                    description: 'ImagePullSecrets name the Secrets that pull the
                      pod''s images. Default: none.'
                    items:
                      description: |-
                        LocalObjectReference contains enough information to let you locate the
                        referenced object inside the same namespace.
                      properties:
                        name:
                          default: ""
                          description: |-
                            Name of the referent.
                            This field is effectively required, but due to backwards compatibility is
                            allowed to be empty. Instances of this type with an empty value here are
                            almost certainly wrong.
                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                          type: string
                      type: object
                      x-kubernetes-map-type: atomic
                    type: array
                    x-kubernetes-list-type: atomic
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: 'NodeSelector limits the nodes that the pod can run
                      on. Default: any.'
                    type: object
                  resources:
                    description: Resources are those of the agent's container.
                    properties:
                      limits:
                        description: 'Limits are the most that the agent can use.
                          Default: 2 CPUs and 4Gi.'
                        properties:
                          cpu:
                            anyOf:
                            - type: integer
                            - type: string
                            description: CPU is in cores, such as 2 or 500m.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: write it without a sign or an exponent, as
                                in 2, 500m or 4Gi
                              rule: type(self) == int || self.matches('^[0-9.]{1,20}[A-Za-z]{0,2}$')
                          memory:
                            anyOf:
                            - type: integer
                            - type: string
                            description: Memory is in bytes, such as 4Gi.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: write it without a sign or an exponent, as
                                in 2, 500m or 4Gi
                              rule: type(self) == int || self.matches('^[0-9.]{1,20}[A-Za-z]{0,2}$')
                        type: object
                      requests:
                        description: 'Requests are what the scheduler reserves. Default:
                          20m of CPU and 256Mi, or the limit if that is lower.'
                        properties:
                          cpu:
                            anyOf:
                            - type: integer
                            - type: string
                            description: CPU is in cores, such as 2 or 500m.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: write it without a sign or an exponent, as
                                in 2, 500m or 4Gi
                              rule: type(self) == int || self.matches('^[0-9.]{1,20}[A-Za-z]{0,2}$')
                          memory:
                            anyOf:
                            - type: integer
                            - type: string
                            description: Memory is in bytes, such as 4Gi.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: write it without a sign or an exponent, as
                                in 2, 500m or 4Gi
                              rule: type(self) == int || self.matches('^[0-9.]{1,20}[A-Za-z]{0,2}$')
                        type: object
                    type: object
                  runtimeClassName:
                    description: |-
                      RuntimeClassName picks a container runtime. It must support nftables, or the
                      pod does not start. Default: the node's runtime.
                    maxLength: 253
                    type: string
                  tolerations:
                    description: 'Tolerations let the pod run on tainted nodes. Default:
                      none.'
                    items:
                      description: |-
                        The pod this Toleration is attached to tolerates any taint that matches
                        the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: |-
                            Effect indicates the taint effect to match. Empty means match all taint effects.
                            When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: |-
                            Key is the taint key that the toleration applies to. Empty means match all taint keys.
                            If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: |-
                            Operator represents a key's relationship to the value.
                            Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                            Exists is equivalent to wildcard for value, so that a pod can
                            tolerate all taints of a particular category.
                            Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                          type: string
                        tolerationSeconds:
                          description: |-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                            it is not set, which means tolerate the taint forever (do not evict). Zero and
                            negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: |-
                            Value is the taint value the toleration matches to.
                            If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              prices:
                description: 'Prices add to cage''s, and come before them. Default:
                  none. Live: they apply to earlier calls too.'
                items:
                  description: Price is a model's, in dollars for a million tokens.
                  properties:
                    cacheRead:
                      description: 'CacheRead is for those read from the provider''s
                        cache. Default: as Input.'
                      pattern: ^[0-9]{1,6}(\.[0-9]{1,6})?$
                      type: string
                    cacheWrite:
                      description: 'CacheWrite is for those written to it. Default:
                        as Input.'
                      pattern: ^[0-9]{1,6}(\.[0-9]{1,6})?$
                      type: string
                    input:
                      description: Input is for the tokens of a prompt.
                      pattern: ^[0-9]{1,6}(\.[0-9]{1,6})?$
                      type: string
                    model:
                      description: Model is the name that the agent asks for, or one
                        that "cage usage" shows.
                      maxLength: 128
                      type: string
                    output:
                      description: Output is for those of a reply.
                      pattern: ^[0-9]{1,6}(\.[0-9]{1,6})?$
                      type: string
                  required:
                  - input
                  - model
                  - output
                  type: object
                maxItems: 128
                type: array
                x-kubernetes-list-map-keys:
                - model
                x-kubernetes-list-type: map
              repo:
                description: |-
                  Repo is the repository's URL, as https://HOST/PATH or in ssh form. It is
                  always reached over https. Required; immutable.
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: repo must be https://HOST/PATH or git@HOST:PATH, with no
                    password
                  rule: 'self.matches(''^(https://[^/@ ]+/|ssh://([^/@: ]+@)?[^/@
                    ]+/|[^/@: ]+@[^/@: ]+:)[A-Za-z0-9._~+/-]+$'')'
                - message: repo is immutable
                  rule: self == oldSelf
              secrets:
                description: Secrets adjusts the secret scan of requests and pushes.
                properties:
                  patterns:
                    description: 'Patterns are kinds of secret to look for beside
                      the built-in ones. Default: none. Live.'
                    items:
                      description: Pattern is a kind of secret.
                      properties:
                        name:
                          description: Name identifies the pattern in refusals and
                            audit lines.
                          maxLength: 63
                          pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                          type: string
                        regex:
                          description: Regex matches the secret, in RE2 syntax.
                          maxLength: 1024
                          minLength: 1
                          type: string
                      required:
                      - name
                      - regex
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  waivers:
                    description: 'Waivers are findings to let through. Default: none.
                      Live.'
                    items:
                      description: Waiver lets one finding through.
                      properties:
                        fingerprint:
                          description: Fingerprint is the one that the refusal gave.
                            It stands for one value under one rule.
                          pattern: ^[0-9a-f]{16}$
                          type: string
                      required:
                      - fingerprint
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-map-keys:
                    - fingerprint
                    x-kubernetes-list-type: map
                type: object
              services:
                description: 'Services run beside the agent, behind the same firewall.
                  Default: none. Applied at the next restart.'
                items:
                  description: |-
                    Service is a container beside the agent, such as a database. It is locked down
                    like the agent's, and all that it sends goes through the egress.
                  properties:
                    args:
                      description: 'Args replace the image''s arguments. Default:
                        the image''s.'
                      items:
                        maxLength: 8192
                        type: string
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: atomic
                    command:
                      description: 'Command replaces the image''s entrypoint. Default:
                        the image''s.'
                      items:
                        maxLength: 8192
                        type: string
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: atomic
                    data:
                      description: |-
                        Data lists the folders that it owns and that are kept, in the workspace's volume and
                        out of the agent's sight. Each starts empty. Default: none.
                      items:
                        maxLength: 200
                        pattern: ^(/[A-Za-z0-9_][A-Za-z0-9_.-]*)+$
                        type: string
                      maxItems: 8
                      type: array
                      x-kubernetes-list-type: set
                    env:
                      description: |-
                        Env is its environment. The agent can reach the service, so it is no place for
                        a credential that counts outside the sandbox. Default: the image's.
                      items:
                        description: Variable is an environment variable.
                        properties:
                          name:
                            description: Name is the variable's name.
                            type: string
                          value:
                            description: 'Value is its value. The agent can read it,
                              so it is no place for a secret. Default: empty.'
                            type: string
                        required:
                        - name
                        type: object
                      maxItems: 128
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    image:
                      description: Image is its container image. Required.
                      maxLength: 512
                      pattern: ^[A-Za-z0-9][A-Za-z0-9._:/@-]*$
                      type: string
                    name:
                      description: Name is the host name at which the agent and the
                        other services reach it. Required.
                      maxLength: 40
                      pattern: ^[a-z]([a-z0-9-]*[a-z0-9])?$
                      type: string
                    ports:
                      description: |-
                        Ports are the TCP ports that it listens on. It is ready once each takes a connection
                        on loopback. The containers share one network, so no two can use one port. Default: none.
                      items:
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                        x-kubernetes-validations:
                        - message: 53 and 61300 to 61399 are kept for cage's sidecars
                          rule: self != 53 && (self < 61300 || self > 61399)
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: set
                    resources:
                      description: 'Resources are its CPU and memory. Default: limits
                        of 1 CPU and 1Gi, requests of 10m and 64Mi.'
                      properties:
                        limits:
                          description: 'Limits are the most that the agent can use.
                            Default: 2 CPUs and 4Gi.'
                          properties:
                            cpu:
                              anyOf:
                              - type: integer
                              - type: string
                              description: CPU is in cores, such as 2 or 500m.
                              maxLength: 32
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: write it without a sign or an exponent, as
                                  in 2, 500m or 4Gi
                                rule: type(self) == int || self.matches('^[0-9.]{1,20}[A-Za-z]{0,2}$')
                            memory:
                              anyOf:
                              - type: integer
                              - type: string
                              description: Memory is in bytes, such as 4Gi.
                              maxLength: 32
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: write it without a sign or an exponent, as
                                  in 2, 500m or 4Gi
                                rule: type(self) == int || self.matches('^[0-9.]{1,20}[A-Za-z]{0,2}$')
                          type: object
                        requests:
                          description: 'Requests are what the scheduler reserves.
                            Default: 20m of CPU and 256Mi, or the limit if that is
                            lower.'
                          properties:
                            cpu:
                              anyOf:
                              - type: integer
                              - type: string
                              description: CPU is in cores, such as 2 or 500m.
                              maxLength: 32
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: write it without a sign or an exponent, as
                                  in 2, 500m or 4Gi
                                rule: type(self) == int || self.matches('^[0-9.]{1,20}[A-Za-z]{0,2}$')
                            memory:
                              anyOf:
                              - type: integer
                              - type: string
                              description: Memory is in bytes, such as 4Gi.
                              maxLength: 32
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: write it without a sign or an exponent, as
                                  in 2, 500m or 4Gi
                                rule: type(self) == int || self.matches('^[0-9.]{1,20}[A-Za-z]{0,2}$')
                          type: object
                      type: object
                    user:
                      default: 999
                      description: |-
                        User is the user ID and group ID that it runs as: never root's or a sidecar's.
                        Default: 999, which the official PostgreSQL and Redis images use.
                      format: int32
                      minimum: 1
                      type: integer
                      x-kubernetes-validations:
                      - message: 61300 to 61399 are kept for cage's sidecars
                        rule: self < 61300 || self > 61399
                  required:
                  - image
                  - name
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              setup:
                description: |-
                  Setup is a shell script that runs as the agent in /workspace, once the tools are installed and the
                  services are ready. A workspace runs each version of it once, and the agent waits for it. Default: in a new workspace,
                  the install commands of its package managers. Live: it applies when the agent or the pod next starts, or at "cage setup".
                maxLength: 32768
                type: string
              suspended:
                description: 'Suspended removes the pod and keeps the files. Default:
                  false. Live.'
                type: boolean
              tools:
                additionalProperties:
                  type: string
                description: |-
                  Tools maps a tool's name, such as node, python, go, rust, ruby, java or any other that mise knows, to its version.
                  "system" is the image's own. Default: what the project's files ask for. Live: they are installed when Setup would run.
                maxProperties: 32
                type: object
              upstream:
                description: |-
                  Upstream is the URL of the repository that Repo is a fork of. A new branch starts from it, and the issues
                  and the pull request are there. The sandbox's token must be granted to it too. Default: none. Immutable.
                maxLength: 512
                minLength: 1
                type: string
              wake:
                description: 'Wake starts a sandbox that has stopped for being idle,
                  whenever it changes. Commands that use one raise it. Default: 0.
                  Live.'
                format: int64
                type: integer
              workspace:
                default: {}
                description: Workspace is the volume that holds /workspace, the home
                  folder and /tmp.
                properties:
                  size:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 20Gi
                    description: 'Size is the storage to request. Live, if the storage
                      class can grow; a volume never shrinks. Default: 20Gi.'
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: write it without a sign or an exponent, as in 2, 500m
                        or 4Gi
                      rule: type(self) == int || self.matches('^[0-9.]{1,20}[A-Za-z]{0,2}$')
                  storageClassName:
                    description: |-
                      StorageClassName is the class of the sandbox's volumes. Immutable, and without effect when the
                      volume is left from an earlier sandbox. Default: the installation's, or else the cluster's.
                    maxLength: 253
                    type: string
                type: object
                x-kubernetes-validations:
                - message: workspace.storageClassName is immutable
                  rule: has(self.storageClassName) == has(oldSelf.storageClassName)
                    && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)
            required:
            - branch
            - repo
            type: object
            x-kubernetes-validations:
            - message: base is immutable
              rule: has(self.base) == has(oldSelf.base) && (!has(self.base) || self.base
                == oldSelf.base)
            - message: upstream is immutable
              rule: has(self.upstream) == has(oldSelf.upstream) && (!has(self.upstream)
                || self.upstream == oldSelf.upstream)
          status:
            description: Status is what the operator last observed.
            properties:
              agent:
                description: Agent is what the agent's container last said of itself.
                properties:
                  over:
                    description: Over is true once the agent has ended its work on
                      that prompt, and will not try again by itself.
                    type: boolean
                  pushed:
                    description: Pushed is true if the git host accepted a push during
                      that run.
                    type: boolean
                  queued:
                    description: Queued counts the messages that wait for the agent.
                    format: int32
                    type: integer
                  reason:
                    description: Reason says why the run or the turn failed.
                    type: string
                  refusals:
                    description: Refusals counts what the sidecars refused during
                      that run.
                    format: int64
                    type: integer
                  run:
                    description: Run is the ID of the run that State is about, if
                      it is about one.
                    type: string
                  since:
                    description: Since is when the operator first saw this State and
                      Turn.
                    format: date-time
                    type: string
                  state:
                    description: State is Idle, Working, Asking, Waiting (on a terminal
                      that has gone quiet), Finished, RateLimited, OutOfCredit, OverBudget
                      or Failed.
                    type: string
                  task:
                    description: Task is the start of that prompt.
                    type: string
                  turn:
                    description: Turn changes with each prompt.
                    type: string
                  uncommitted:
                    description: Uncommitted counts changed files and stashes.
                    format: int32
                    type: integer
                  unpushed:
                    description: Unpushed counts the commits that the git host lacks.
                    format: int32
                    type: integer
                  unsure:
                    description: Unsure counts the messages that may not have reached
                      it, since the last that did.
                    format: int32
                    type: integer
                  until:
                    description: Until is when a rate limit ends, if the model's API
                      has said.
                    format: date-time
                    type: string
                  used:
                    description: Used is what the models were asked for during that
                      run.
                    items:
                      description: Use is what the calls to one model have used.
                      properties:
                        cacheRead:
                          description: CacheRead counts the tokens read from the cache.
                          format: int64
                          type: integer
                        cacheWrite:
                          description: CacheWrite counts the tokens written to it.
                          format: int64
                          type: integer
                        calls:
                          description: Calls counts those that the provider took.
                          format: int64
                          type: integer
                        estimated:
                          description: Estimated counts the calls among them that
                            ended before the provider said what they used. Their tokens
                            are an upper bound.
                          format: int64
                          type: integer
                        hourWrite:
                          description: HourWrite counts those among them that are
                            kept for an hour, at twice the price of input.
                          format: int64
                          type: integer
                        input:
                          description: Input counts the tokens of prompts, apart from
                            those read from or written to the provider's cache.
                          format: int64
                          type: integer
                        model:
                          description: 'Model is its name. A rate other than the usual
                            one follows in parentheses: long, fast, priority or local.'
                          type: string
                        output:
                          description: Output counts the tokens of replies, with those
                            of thinking.
                          format: int64
                          type: integer
                        searches:
                          description: Searches counts Anthropic's web searches, at
                            a cent each.
                          format: int64
                          type: integer
                      required:
                      - cacheRead
                      - cacheWrite
                      - calls
                      - input
                      - model
                      - output
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  words:
                    description: Words are the last that the agent said.
                    type: string
                required:
                - since
                - state
                type: object
              conditions:
                description: Conditions are Ready, PolicyEnforced, RepositoryReachable,
                  PendingRestart, WithinFloor, CredentialsReadable, TokenSufficient,
                  SetUp and Resizing.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              floor:
                description: Floor is the administrator's minimum policy that the
                  policy is held to.
                properties:
                  deniedHosts:
                    description: DeniedHosts are hosts that no rule can allow, nor
                      any name below them.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  loosestMode:
                    description: LoosestMode replaces any looser network mode.
                    enum:
                    - Open
                    - RestrictWrites
                    - Allowlist
                    type: string
                  noPrivate:
                    description: NoPrivate leaves out the allow rules for private
                      hosts.
                    type: boolean
                  noRawTCP:
                    description: NoRawTCP leaves out the allow rules for raw TCP.
                    type: boolean
                  noWaivers:
                    description: NoWaivers leaves out the exceptions of sandboxes
                      and of repositories.
                    type: boolean
                type: object
              idleStop:
                description: IdleStop is set while the sandbox is stopped for being
                  idle.
                properties:
                  time:
                    description: Time is when it did.
                    format: date-time
                    type: string
                  wake:
                    description: Wake is what spec.wake was then.
                    format: int64
                    type: integer
                required:
                - time
                - wake
                type: object
              lastPush:
                description: LastPush is the last push that the git host accepted.
                properties:
                  commit:
                    description: Commit is the branch's tip after the push.
                    type: string
                  time:
                    description: Time is when the git host accepted it.
                    format: date-time
                    type: string
                required:
                - commit
                - time
                type: object
              networkMode:
                description: 'NetworkMode is the mode in the sandbox''s policy: the
                  stricter of the spec''s and the minimum policy''s.'
                enum:
                - Open
                - RestrictWrites
                - Allowlist
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              phase:
                description: Phase is Starting, Ready, Suspended or Failed. The Ready
                  condition gives the reason.
                enum:
                - Starting
                - Ready
                - Suspended
                - Failed
                type: string
              podName:
                description: PodName is the sandbox's pod, while it has one.
                type: string
              pullRequest:
                description: PullRequest is the sandbox's own pull request.
                properties:
                  checks:
                    description: 'Checks sums up those of its last commit: Pending,
                      Passing or Failing. It is absent if there are none.'
                    enum:
                    - Pending
                    - Passing
                    - Failing
                    type: string
                  conflicts:
                    description: Conflicts is true while it does not merge into its
                      base.
                    type: boolean
                  number:
                    description: Number is its number in the repository.
                    format: int64
                    type: integer
                  review:
                    description: 'Review sums up the verdicts of people with write
                      access: Approved or ChangesRequested.'
                    enum:
                    - Approved
                    - ChangesRequested
                    type: string
                  state:
                    description: State is Open, Merged or Closed.
                    enum:
                    - Open
                    - Merged
                    - Closed
                    type: string
                  trouble:
                    description: Trouble says why the git host cannot be asked about
                      it now. The other fields are the last that were known.
                    type: string
                  url:
                    description: URL is its page.
                    type: string
                required:
                - number
                - url
                type: object
              readAllowance:
                description: ReadAllowance says how much reads of unlisted hosts have
                  sent, in RestrictWrites mode.
                properties:
                  limit:
                    description: Limit is how many may.
                    format: int64
                    type: integer
                  spent:
                    description: Spent is how many bytes have left.
                    format: int64
                    type: integer
                required:
                - limit
                - spent
                type: object
              refusals:
                description: Refusals counts what the sidecars have refused, as far
                  back as their record goes.
                format: int64
                type: integer
              requests:
                description: Requests are the latest refusals that an approval could
                  lift, each once, oldest first.
                items:
                  description: Request is something that a sidecar refused, and that
                    an approval could allow.
                  properties:
                    agentsReason:
                      description: AgentsReason is in the agent's own words. It is
                        shown, never trusted.
                      type: string
                    detail:
                      description: Detail says what was refused. It may quote the
                        agent.
                      type: string
                    grant:
                      description: Grant is all that a yes would allow. Copy it into
                        spec.approvals to answer.
                      properties:
                        finding:
                          description: Finding is the fingerprint of a finding of
                            the secret scan to let through.
                          pattern: ^[0-9a-f]{16}$
                          type: string
                        forcePushOver:
                          description: ForcePushOver is a commit. While that is the
                            branch's tip, a push may discard any of the branch's commits.
                          pattern: ^[0-9a-f]{40,64}$
                          type: string
                        host:
                          description: Host is one host to reach, on Port, as in an
                            allow rule.
                          maxLength: 255
                          type: string
                        methods:
                          description: 'Methods go with Host. Default: all.'
                          items:
                            type: string
                          maxItems: 16
                          type: array
                          x-kubernetes-list-type: atomic
                        path:
                          description: Path is a protected path that a push may change,
                            from the repository's root. It is no pattern.
                          maxLength: 512
                          type: string
                        pathPrefix:
                          description: 'PathPrefix goes with Host. Default: all.'
                          maxLength: 1024
                          pattern: ^/[^\s?#]*$
                          type: string
                        port:
                          description: 'Port goes with Host. Default: 80 and 443.'
                          format: int32
                          maximum: 65535
                          minimum: 1
                          type: integer
                        private:
                          description: 'Private lets Host be on a private address.
                            Default: false.'
                          type: boolean
                        rawTCP:
                          description: 'RawTCP passes any protocol to Host and Port,
                            unscanned. Default: false.'
                          type: boolean
                        readRepo:
                          description: ReadRepo is the URL of a private repository
                            that git may fetch.
                          maxLength: 512
                          type: string
                      type: object
                    id:
                      description: ID stands for Grant.
                      type: string
                    last:
                      description: Last is when it was last refused.
                      format: date-time
                      type: string
                    since:
                      description: Since is when it got that State.
                      format: date-time
                      type: string
                    state:
                      description: State is Pending, Allowed, Denied, Expired, or
                        Impossible if the administrator's minimum policy or the token
                        rules it out.
                      enum:
                      - Pending
                      - Allowed
                      - Denied
                      - Expired
                      - Impossible
                      type: string
                  required:
                  - detail
                  - grant
                  - id
                  - last
                  - since
                  - state
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              rules:
                description: Rules is the stored policy in words. PolicyEnforced says
                  whether it is in force.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              shortages:
                description: Shortages say what each container last ran out of, and
                  when.
                items:
                  description: |-
                    Shortage is the latest time that a container ran out of a resource. Those of the
                    agent come partly from inside its container, so they are shown, never trusted.
                  properties:
                    container:
                      description: Container is the container's name in the pod.
                      type: string
                    message:
                      description: Message says what happened.
                      type: string
                    ongoing:
                      description: Ongoing is true while it lasts. A shortage of memory
                        ends with the process that is killed.
                      type: boolean
                    resource:
                      description: Resource is Memory, Processes, Connections or Disk.
                      enum:
                      - Memory
                      - Processes
                      - Connections
                      - Disk
                      type: string
                    since:
                      description: Since is when it began.
                      format: date-time
                      type: string
                  required:
                  - container
                  - message
                  - resource
                  - since
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - container
                - resource
                x-kubernetes-list-type: map
              task:
                description: Task is how far spec.agent.task has come.
                properties:
                  causes:
                    description: 'Causes are why it was given: Start, NoPullRequest,
                      Checks, Review, Conflict, LimitReset or Restart.'
                    items:
                      description: Cause is why an agent gets a round of its task.
                      enum:
                      - Start
                      - NoPullRequest
                      - Checks
                      - Review
                      - Conflict
                      - LimitReset
                      - Restart
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  handled:
                    description: Handled are the keys of all that has brought a round,
                      so that nothing brings two.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  id:
                    description: ID is a digest of the task.
                    type: string
                  message:
                    description: Message says why.
                    type: string
                  notes:
                    description: Notes are the keys of the reviews and comments that
                      it is about.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  round:
                    description: Round counts the rounds that were given.
                    format: int32
                    type: integer
                  roundEnded:
                    description: RoundEnded is when it ended.
                    format: date-time
                    type: string
                  run:
                    description: Run is the ID of the last round's run.
                    type: string
                  started:
                    description: Started is when the first round was given.
                    format: date-time
                    type: string
                  state:
                    description: State is Working, Waiting, Green, Done, Stuck (it
                      needs you) or Ended (by a cap, or a closed pull request).
                    enum:
                    - Working
                    - Waiting
                    - Green
                    - Done
                    - Stuck
                    - Ended
                    type: string
                required:
                - id
                - message
                - state
                type: object
              usage:
                description: Usage is what the sandbox's model calls have used, as
                  the egress proxy has counted it.
                properties:
                  day:
                    description: Day is the last day with a call, in UTC.
                    type: string
                  lost:
                    description: Lost is set if earlier totals could not be read.
                      It is the budget of that time, which counts as spent.
                    properties:
                      daily:
                        description: 'Daily is for each day, from midnight in UTC.
                          Default: no limit.'
                        pattern: ^(\$[0-9]{1,7}(\.[0-9]{1,6})?|[0-9]{1,12}(\.[0-9]{1,6})?(
                          ?(usd|USD)|[kMB]|[kMB]? tokens))$
                        type: string
                      total:
                        description: 'Total is for the life of the workspace, such
                          as 20usd, $20 or 5M tokens. Default: no limit.'
                        pattern: ^(\$[0-9]{1,7}(\.[0-9]{1,6})?|[0-9]{1,12}(\.[0-9]{1,6})?(
                          ?(usd|USD)|[kMB]|[kMB]? tokens))$
                        type: string
                    type: object
                  onDay:
                    description: OnDay is the part of Total from that day.
                    items:
                      description: Use is what the calls to one model have used.
                      properties:
                        cacheRead:
                          description: CacheRead counts the tokens read from the cache.
                          format: int64
                          type: integer
                        cacheWrite:
                          description: CacheWrite counts the tokens written to it.
                          format: int64
                          type: integer
                        calls:
                          description: Calls counts those that the provider took.
                          format: int64
                          type: integer
                        estimated:
                          description: Estimated counts the calls among them that
                            ended before the provider said what they used. Their tokens
                            are an upper bound.
                          format: int64
                          type: integer
                        hourWrite:
                          description: HourWrite counts those among them that are
                            kept for an hour, at twice the price of input.
                          format: int64
                          type: integer
                        input:
                          description: Input counts the tokens of prompts, apart from
                            those read from or written to the provider's cache.
                          format: int64
                          type: integer
                        model:
                          description: 'Model is its name. A rate other than the usual
                            one follows in parentheses: long, fast, priority or local.'
                          type: string
                        output:
                          description: Output counts the tokens of replies, with those
                            of thinking.
                          format: int64
                          type: integer
                        searches:
                          description: Searches counts Anthropic's web searches, at
                            a cent each.
                          format: int64
                          type: integer
                      required:
                      - cacheRead
                      - cacheWrite
                      - calls
                      - input
                      - model
                      - output
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  total:
                    description: Total is by model, over the life of the workspace.
                    items:
                      description: Use is what the calls to one model have used.
                      properties:
                        cacheRead:
                          description: CacheRead counts the tokens read from the cache.
                          format: int64
                          type: integer
                        cacheWrite:
                          description: CacheWrite counts the tokens written to it.
                          format: int64
                          type: integer
                        calls:
                          description: Calls counts those that the provider took.
                          format: int64
                          type: integer
                        estimated:
                          description: Estimated counts the calls among them that
                            ended before the provider said what they used. Their tokens
                            are an upper bound.
                          format: int64
                          type: integer
                        hourWrite:
                          description: HourWrite counts those among them that are
                            kept for an hour, at twice the price of input.
                          format: int64
                          type: integer
                        input:
                          description: Input counts the tokens of prompts, apart from
                            those read from or written to the provider's cache.
                          format: int64
                          type: integer
                        model:
                          description: 'Model is its name. A rate other than the usual
                            one follows in parentheses: long, fast, priority or local.'
                          type: string
                        output:
                          description: Output counts the tokens of replies, with those
                            of thinking.
                          format: int64
                          type: integer
                        searches:
                          description: Searches counts Anthropic's web searches, at
                            a cent each.
                          format: int64
                          type: integer
                      required:
                      - cacheRead
                      - cacheWrite
                      - calls
                      - input
                      - model
                      - output
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              workspaceClaim:
                description: WorkspaceClaim is the PersistentVolumeClaim with /workspace
                  and the home folder.
                type: string
              workspaceSize:
                anyOf:
                - type: integer
                - type: string
                description: WorkspaceSize is the size that the storage has given
                  that volume.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
