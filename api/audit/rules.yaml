# Every rule name that a refusal or an audit line can carry. A name never changes.
# "make generate" turns this into docs/reference/rules.md, and a test holds it to the code.
# A rule with no remedy lets the request go on.

- title: Network
  rules:
    - {name: network.write, means: "A write with no allow rule, in `RestrictWrites` mode.", remedy: "`cage allow BRANCH HOST --method POST --path PREFIX`"}
    - {name: network.not-allowed, means: "No allow rule covers it, in `Allowlist` mode.", remedy: "`cage allow BRANCH HOST --method GET,HEAD`"}
    - {name: network.allowance, means: "The read allowance is spent, or cannot be recorded.", remedy: "Allow reads of the host, or `cage allow BRANCH --allowance SIZE`."}
    - {name: network.read-size, means: "A read of an unlisted host is larger than 8 KiB.", remedy: "Allow reads of the host."}
    - {name: network.deny, means: "A deny rule, which `detail` names. `floor:HOST` is the administrator's.", remedy: "Undo your own with `cage allow` and the same arguments."}
    - {name: network.blocklist, means: "A paste, file-drop, request-bin, tunnel or DNS-over-HTTPS site.", remedy: "Use another host. No rule lifts this."}
    - {name: network.private-address, means: "The host has no public address, or only the company proxy could resolve it.", remedy: "`cage allow BRANCH HOST --private`"}
    - {name: network.bare-ip, means: "An IP address with no allow rule.", remedy: "Use a name, or allow the address."}
    - {name: network.raw-tcp, means: "The connection is not HTTP, so it cannot be scanned.", remedy: "Use https, or `cage allow BRANCH HOST:PORT --tcp`."}
    - {name: network.grpc, means: "gRPC or gRPC-Web.", remedy: "Use the service's REST API, or a `--tcp` rule."}
    - {name: network.upgrade, means: "An upgrade other than a WebSocket, or a WebSocket to a git host, a model API or a host with a credential (status 426).", remedy: "Use plain HTTP requests."}
    - {name: network.git-push, means: "A push to a host other than the sandbox's git host.", remedy: "Push to `origin`."}
    - {name: network.image-push, means: "`docker push`, or any other write to an image registry, from a sandbox with the engine.", remedy: "Let CI publish the image. No rule lifts this."}
    - {name: network.forge-mcp, means: "GitHub's MCP server or agents, or raw TCP to their hosts. They could push and merge.", remedy: "Use `gh`. No rule lifts this."}
    - {name: network.host-mismatch, means: "The address, the TLS server name and the `Host` header differ.", remedy: "Connect by name, without `curl --resolve` or `/etc/hosts`."}
    - {name: network.tls-handshake, means: "The client's handshake failed. Usually it does not trust the sandbox's CA.", remedy: "Point it at `$SSL_CERT_FILE`. A pinned or client certificate needs a `--tcp` rule."}
    - {name: network.bad-request, means: "A malformed host, body or WebSocket frame.", remedy: "Fix the request."}
    - {name: network.busy, means: "Too many requests or bodies are under way (status 503).", remedy: "Try again, with fewer at once."}
    - {name: network.bad-policy, means: "The egress proxy cannot read its policy, and refuses everything.", remedy: "See `cage describe`. After an upgrade, stop and start the sandbox."}
    - {name: network.audit-failed, means: "The audit line could not be written.", remedy: "Free space on the node."}
    - {name: network.open, means: "`Open` mode."}
    - {name: network.read, means: "A read in `RestrictWrites` mode, charged to the allowance."}
    - {name: network.registry, means: "A download or an audit from a usual package registry."}
    - {name: network.credential, means: "A request within a credential's scope."}
    - {name: network.allow, means: "An allow rule, which `detail` names."}
    - {name: network.model-api, means: "The agent's model API."}
    - {name: network.raw-grant, means: "A `--tcp` rule. The verdict is `unscanned`."}
    - {name: network.forge, means: "A request that the dispatcher decides, and logs under its own rule."}

- title: Secrets and credentials
  rules:
    - {name: secret.found, means: "A request or a push holds a secret.", remedy: "Take it out, of every commit. If it is harmless, `cage allow-secret BRANCH FINGERPRINT`."}
    - {name: secret.unscannable, means: "An unknown or malformed encoding, or an object that cannot be read to its end.", remedy: "Send it plain. For an object in a push, `cage allow-secret` takes its fingerprint."}
    - {name: secret.too-large, means: "A body is too large, or expands too far.", remedy: "Send it in smaller parts."}
    - {name: secret.scan-failed, means: "The push scanner is missing, crashed or hung.", remedy: "Push again."}
    - {name: credential.foreign, means: "Another key, on a host that has a credential or on a model API.", remedy: "Use the placeholder, and store the key with `cage auth set`."}
    - {name: credential.scope, means: "A placeholder outside its methods and paths, or over http (status 404 under Anthropic's `/api/claude_code`).", remedy: "Use https, or set the credential again with `--write` or another `--path`."}
    - {name: credential.expired, means: "The credential expired, or changed under an open request.", remedy: "Try again, or `cage auth set`."}
    - {name: model.budget, means: "The sandbox's budget is spent, or it is in dollars and the model has no price.", remedy: "`cage allow BRANCH --budget AMOUNT`, or add the model to `prices`."}
    - {name: model.unmetered, means: "A write to a model API whose reply would not say what it used: a batch, a background response, or no model call at all.", remedy: "Make an ordinary call. Without a budget, an allow rule lifts it."}
    - {name: model.login, means: "A login to a model's provider from inside, which would leave a real token there.", remedy: "`cage auth set`"}
    - {name: mcp.tool, means: "A request to an MCP server for more than the tools that were named.", remedy: "`cage mcp add` again, with another `--tool`."}
    - {name: command.denied, means: "A command in `commands.deny`. This is a rail inside the sandbox, and no boundary.", remedy: "Run it yourself."}
    - {name: model.provider-fetch, means: "The provider would reach another host, or run a kind of tool that cage does not know.", remedy: "Fetch from inside the sandbox, or use `Open` mode."}
    - {name: secret.masked, means: "A model call went on with its secrets masked. The verdict is `masked`."}

- title: git
  rules:
    - {name: git.other-ref, means: "A push to another branch, a tag or any other ref.", remedy: "Push to the sandbox's branch."}
    - {name: git.all-or-nothing, means: "The sandbox's branch, in a push that names other refs too.", remedy: "Push that branch alone."}
    - {name: git.delete-ref, means: "Deleting the sandbox's branch.", remedy: "Delete it yourself."}
    - {name: git.other-repo, means: "A push to another repository.", remedy: "Make a sandbox for that one."}
    - {name: git.read-only, means: "Any push, with `git.push: false`.", remedy: "Set `git.push: true`, or copy the work out."}
    - {name: git.default-branch, means: "The branch is the repository's default.", remedy: "Make a sandbox on another branch."}
    - {name: git.protected-branch, means: "The git host protects the branch.", remedy: "Make a sandbox on another branch. List a ruleset's rule that cage does not know in `forge.ignoredRules`."}
    - {name: git.symbolic-ref, means: "The branch stands for another ref.", remedy: "Make a sandbox on another branch."}
    - {name: git.auto-merge, means: "Its pull request, here or in a fork's parent, has auto-merge on, is queued, or has a label that merges.", remedy: "Turn that off, and push again."}
    - {name: git.merges-pull-request, means: "The push would merge an open pull request that has this branch as its base.", remedy: "Merge that one yourself."}
    - {name: git.branch-unknown, means: "The git host's API could not say whether the push amounts to a merge.", remedy: "Push again, and check the token's permissions."}
    - {name: git.stale, means: "The branch has moved since git looked.", remedy: "`git pull --rebase`"}
    - {name: git.force-push, means: "The push discards a commit that `git.forcePush` keeps.", remedy: "Merge it with `git pull --no-rebase`, or set `git.forcePush: Always`."}
    - {name: git.protected-path, means: "The push changes a protected path.", remedy: "Make the change yourself, or list the path in `git.unprotectedPaths`."}
    - {name: git.mask-marker, means: "The push adds cage's marker for a masked secret.", remedy: "Restore the real text, or `cage allow-secret` with the marker's own fingerprint."}
    - {name: git.too-large, means: "A push or a fetch is past a limit.", remedy: "Push fewer commits at a time, and leave large files out."}
    - {name: git.malformed, means: "A request that git would not send, a push option, or a pack that fails git's checks.", remedy: "Push without `-o` or `--signed`; run `git fsck`."}
    - {name: git.policy-changed, means: "The policy changed during the push.", remedy: "Push again."}
    - {name: git.credential, means: "The token is missing or rejected, or does not see the repository.", remedy: "`cage auth set github`, or `--git` for another host."}
    - {name: git.upstream, means: "The git host itself refused, or did not answer.", remedy: "Read its message, and try again."}
    - {name: git.failed, means: "The push failed inside the dispatcher, such as on a full volume.", remedy: "Free space, and push again."}
    - {name: git.lfs-upload, means: "An LFS upload to another repository, or from a read-only sandbox.", remedy: "Add the file yourself."}
    - {name: git.lfs-lock, means: "An LFS lock.", remedy: "None is needed: git-lfs goes on without it."}
    - {name: forge.write, means: "Any other request to the git host that is not a read.", remedy: "Do it yourself."}
    - {name: forge.host, means: "The git host, on another port than the repository's.", remedy: "Use the repository's own address."}
    - {name: forge.no-anonymous-reads, means: "An anonymous read that the network rules do not allow.", remedy: "Run the `cage allow` in the hint."}
    - {name: forge.needs-login, means: "An anonymous read of something private or missing.", remedy: "`cage allow BRANCH --read-repo URL`"}
    - {name: forge.bad-policy, means: "The dispatcher cannot read its policy, and refuses everything.", remedy: "See `cage describe`. After an upgrade, stop and start the sandbox."}
    - {name: forge.audit-failed, means: "The audit line could not be written.", remedy: "Free space on the node."}
    - {name: git.own-repo, means: "A fetch of the sandbox's repository."}
    - {name: git.read-repo, means: "A fetch of one in `git.readRepos`."}
    - {name: git.own-branch, means: "A push that was sent."}
    - {name: git.new-branch, means: "The branch was made at its base."}
    - {name: git.lfs-scanned, means: "An LFS object that passed the scan."}
    - {name: git.dry-run, means: "A dry run that would have been sent."}
    - {name: forge.anonymous-read, means: "A read without the token."}

- title: The git host's API, on Gitea too
  rules:
    - {name: github.merge, means: "Merging, auto-merge, the merge queue and `update-branch`. Also changing the base, marking ready or reopening while a merge is armed.", remedy: "Merge it yourself."}
    - {name: github.approve, means: "A review that is not a comment, and submitting or dismissing one.", remedy: "`gh pr review --comment`"}
    - {name: github.bot-command, means: "Text or a label that a merge or deploy bot obeys.", remedy: "Reword it, or set `forge.botCommands: true`."}
    - {name: github.delete, means: "Any deletion.", remedy: "Delete it yourself."}
    - {name: github.other-repository, means: "A query, search or node ID about a private repository that the sandbox may not read, or a write to any but its own.", remedy: "To read it, list it in `git.readRepos`."}
    - {name: github.other-pull-request, means: "Opening, changing or commenting on a pull request of another branch.", remedy: "Write in the sandbox's own."}
    - {name: github.other-author, means: "Editing a comment that this sandbox did not write.", remedy: "Add a new comment."}
    - {name: github.other-run, means: "A rerun of anything but a failed job on a commit that this sandbox pushed.", remedy: "Rerun it yourself."}
    - {name: github.issues-read-only, means: "Opening or commenting on an issue.", remedy: "Set `forge.writeIssues: true`."}
    - {name: github.read-only, means: "A write, with `git.push: false`.", remedy: "Set `git.push: true`."}
    - {name: github.not-listed, means: "Everything else: `gh api`, writes to refs and contents, gists, starting a workflow, settings, uploads, or a field that cage does not know.", remedy: "Use a listed `gh` or `tea` command, or do it yourself."}
    - {name: github.foreign-token, means: "A credential other than the placeholder.", remedy: "Leave `GH_TOKEN` as it is."}
    - {name: github.no-token, means: "The request needs the token and the sandbox has none, or it is GraphQL without the placeholder.", remedy: "`cage auth set github`"}
    - {name: github.other-forge, means: "The request needs the token, and the repository is on another host.", remedy: "Use that host's own command. If cage knows no API there, push, and open the pull request yourself."}
    - {name: github.unverified, means: "What it acts on could not be checked, because the git host failed or rejected the token.", remedy: "Try again, and check the token."}
    - {name: github.malformed, means: "It does not parse, or could be read in two ways.", remedy: "Fix the request."}
    - {name: github.too-large, means: "It is past a limit.", remedy: "Ask for less at a time."}
    - {name: github.read, means: "A listed read, with the token."}
    - {name: github.write, means: "A listed write, with the token."}

- title: ssh
  rules:
    - {name: ssh.agent-forwarding, means: "`ssh -A`.", remedy: "Use git over https, which needs no key."}
    - {name: ssh.x11-forwarding, means: "`ssh -X` or `-Y`.", remedy: "Forward a port with `-L`."}
    - {name: ssh.remote-forwarding, means: "`ssh -R`, also of a socket.", remedy: "Run the server in the sandbox, as a service."}
