package gateway

import (
	"fmt"
	"net/http"
	"strings"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
)

// SentPlaceholder reports whether the request asks for the sandbox's token.
// Any other credential is refused: it would act as somebody else.
func SentPlaceholder(r *http.Request) (bool, error) {
	values, query := r.Header.Values("Authorization"), r.URL.Query()
	inQuery := query.Has("access_token") || query.Has("client_secret") || query.Has("token")
	if len(values) == 0 && !inQuery {
		return false, nil
	}
	if len(values) == 1 && !inQuery {
		scheme, token, _ := strings.Cut(values[0], " ")
		if _, password, ok := r.BasicAuth(); ok {
			scheme, token = "token", password
		}
		if token == policy.ForgePlaceholder && (strings.EqualFold(scheme, "token") || strings.EqualFold(scheme, "bearer")) {
			return true, nil
		}
	}
	return false, &refusal.Error{
		Rule: rule.ForeignToken, What: "a request with a credential of its own",
		Why:  "a sandbox uses a git host only as the account that it was given",
		Hint: "send the value that the token's variable, such as GH_TOKEN, had when the sandbox started",
	}
}

// CheckToken refuses when the sandbox has no token for this host's API.
func (b *Base) CheckToken() error {
	own, what := b.Policy.Host(), "a request to the API of "+b.Client.Host.Name
	switch {
	case own.Name != b.Client.Host.Name && own.Kind == githost.Plain:
		return &refusal.Error{
			Rule: rule.OtherForge, What: what,
			Why:  fmt.Sprintf("this sandbox's repository is on %s, where cage offers git and no API", own.Name),
			Hint: "push your branch, and ask the user to open the pull request",
		}
	case own.Name != b.Client.Host.Name:
		return &refusal.Error{
			Rule: rule.OtherForge, What: what,
			Why:  "this sandbox's repository and its token are on " + own.Name,
			Hint: "use " + own.Program() + " there; read a public repository elsewhere with git clone",
		}
	case b.Client.Token == "":
		return &refusal.Error{
			Rule: rule.NoToken, What: what,
			Why:  "this sandbox has no token for it",
			Hint: fmt.Sprintf(`ask the user to run "cage %s"`, strings.Join(b.Policy.Repo.SetToken(), " ")),
		}
	}
	return nil
}
