package upstream

import (
	"os"

	"cage.dev/cage/dispatcher/internal/git"
	"cage.dev/cage/dispatcher/internal/mirror"
	"cage.dev/cage/internal/uplink"
)

// systemRoots is where Debian keeps its root certificates.
const systemRoots = "/etc/ssl/certs/ca-certificates.crt"

// Remote tells real git how to reach the repository as c does.
func (c *Client) Remote() mirror.Remote {
	if c.StandInDir != "" {
		return mirror.Remote{URL: c.StandInDir, Settings: []git.Setting{{Key: "protocol.file.allow", Value: "always"}}}
	}
	remote := mirror.Remote{
		URL: c.policy.Repo.CloneURL(),
		Settings: []git.Setting{
			{Key: "http.followRedirects", Value: "false"},
			// git 2.39 can hang on a streamed request over HTTP/2.
			{Key: "http.version", Value: "HTTP/1.1"},
			// A git host that hangs must not hold up every later push.
			{Key: "http.lowSpeedLimit", Value: "1"}, {Key: "http.lowSpeedTime", Value: "120"},
		},
	}
	if c.policy.Token != "" {
		remote.Settings = append(remote.Settings, git.Setting{Key: "http.extraHeader", Value: "Authorization: Basic " + c.basic()})
	}
	if proxy := uplink.ProxyFor(c.policy.Uplink, c.policy.Repo.Host); proxy != nil {
		remote.Settings = append(remote.Settings, git.Setting{Key: "http.proxy", Value: proxy.String()})
	}
	if extra := c.policy.Uplink.ExtraCAs; extra != "" {
		system, _ := os.ReadFile(systemRoots) // Without them git trusts less, never more.
		remote.Roots = extra + "\n" + string(system)
	}
	return remote
}
