package v1alpha1

// ForcePush says which commits a push may discard.
//
// +kubebuilder:validation:Enum=Own;Always;Never
type ForcePush string

// The force-push settings.
const (
	ForcePushOwn    ForcePush = "Own"
	ForcePushAlways ForcePush = "Always"
	ForcePushNever  ForcePush = "Never"
)

// Git says what the agent can fetch and push.
type Git struct {
	// Push, when false, makes a read-only sandbox, which changes nothing on the git host. Default: true. Live.
	// +optional
	// +kubebuilder:default=true
	Push *bool `json:"push,omitempty"`

	// ForcePush says which commits a push may discard: Own (those that this sandbox
	// pushed), Always (any on its branch) or Never. Default: Own. Live.
	// +optional
	// +kubebuilder:default=Own
	ForcePush ForcePush `json:"forcePush,omitempty"`

	// ProtectedPaths are patterns, as in .gitignore but without "!", for files that a push cannot
	// change. They add to the defaults: the files of CI systems, merge bots, agents, editors and git
	// hooks, and .cage.yaml. Default: none. Live.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	// +kubebuilder:validation:items:XValidation:rule="!self.startsWith('!') && !self.startsWith('#') && !self.contains('[:')",message="a pattern takes no leading ! or #, and no [:class:]; list what a push may change in unprotectedPaths"
	ProtectedPaths []string `json:"protectedPaths,omitempty"`

	// UnprotectedPaths are patterns of the same kind, for files that a push can change although a
	// default or ProtectedPaths covers them. Default: none. Live.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	UnprotectedPaths []string `json:"unprotectedPaths,omitempty"`

	// ReadRepos are the URLs of other private repositories on the same host that git may
	// fetch, such as submodules. The sandbox's token must be granted to them too. Default: none. Live.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=512
	ReadRepos []string `json:"readRepos,omitempty"`
}

// Forge says what the agent can do through the git host's API beyond its own pull request.
type Forge struct {
	// WriteIssues lets the agent open and comment on the repository's issues. Default: false. Live.
	// +optional
	WriteIssues bool `json:"writeIssues,omitempty"`

	// BotCommands lets the agent set the labels and write the comments that merge and deploy
	// bots obey, such as "automerge" and "/merge". Default: false. Live.
	// +optional
	BotCommands bool `json:"botCommands,omitempty"`

	// IgnoredRules are types of rules in GitHub's rulesets that cage does not know, and that do not keep
	// pushes off a branch. Any other unknown rule makes the branch count as protected. Default: none. Live.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=100
	IgnoredRules []string `json:"ignoredRules,omitempty"`
}
