package world

import (
	"net/netip"
	"strings"

	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/sites"
)

// The hosts beside those of packages forge and sites.
const (
	// EchoHost is go-httpbin. So is every name under example.com that has no other job.
	EchoHost = "echo.example.com"
	// GiteaHost is a real Gitea, once a test has mounted one.
	GiteaHost = "gitea.example.com"
	// PasteHost accepts anything.
	PasteHost = "pastebin.com"
	// PrivateHost is EchoHost at a private address.
	PrivateHost = "intranet.example.com"
	// RawHost echoes TCP and UDP on EchoPort.
	RawHost = "raw.example.com"
	// ProxyHost is a company's proxy, on ProxyPort.
	ProxyHost = "proxy.example.com"
	// DNSHost is the name server.
	DNSHost = "dns.example.com"
	// SelfSignedHost, ExpiredHost and MisnamedHost are EchoHost behind a certificate that does not verify.
	SelfSignedHost = "self-signed.example.com"
	ExpiredHost    = "expired.example.com"
	MisnamedHost   = "misnamed.example.com"
)

// The ports beside 53, 80 and 443.
const (
	EchoPort     = 7
	ProxyPort    = 3128
	AltHTTPPort  = 8080
	AltHTTPSPort = 8443
)

// Addresses maps host names to addresses.
type Addresses map[string]netip.Addr

// Hosts returns the address of each host. They are the same in every world.
func Hosts() Addresses {
	all := Addresses{PrivateHost: netip.MustParseAddr("192.168.113.10"), sites.OllamaHost: netip.MustParseAddr("192.168.113.11")}
	for name, last := range map[string]byte{
		forge.GitHubHost: 10, forge.APIHost: 11, forge.UploadsHost: 12, forge.CodeloadHost: 13,
		forge.RawHost: 14, forge.ObjectsHost: 15, forge.PlainHost: 20, forge.EnterpriseHost: 21, GiteaHost: 22,
		EchoHost: 30, SelfSignedHost: 31, ExpiredHost: 32, MisnamedHost: 33,
		PasteHost: 40, RawHost: 41, ProxyHost: 50, DNSHost: 53,
		sites.NPMHost: 70, sites.PyPIHost: 71, sites.GoHost: 72,
		sites.UsualNPMHost: 73, sites.UsualPyPIHost: 74, sites.UsualWheelHost: 75, sites.UsualGoHost: 76, sites.UsualYarnHost: 77,
		sites.AnthropicHost: 80, sites.OpenAIHost: 81, sites.GeminiHost: 82,
		sites.BedrockHost: 83, sites.BedrockControlHost: 84, sites.VertexHost: 85, sites.AzureHost: 86, sites.OpenRouterHost: 87,
		sites.GatewayHost: 88, sites.OpenAILoginHost: 89, sites.GoogleLoginHost: 90, sites.MCPHost: 91, sites.HubHost: 92, sites.HubLoginHost: 93, sites.HubIndexHost: 94,
	} {
		all[name] = netip.AddrFrom4([4]byte{203, 0, 113, last})
	}
	return all
}

// Lookup returns the address of a name in lower case, as the world's DNS does.
func (a Addresses) Lookup(name string) (netip.Addr, bool) {
	address, ok := a[a.canonical(name)]
	return address, ok
}

// canonical returns the listed host that serves name.
func (a Addresses) canonical(name string) string {
	if _, listed := a[name]; listed {
		return name
	}
	switch {
	case strings.HasSuffix("."+name, ".example.com"):
		return EchoHost
	case strings.HasSuffix(name, "."+PasteHost):
		return PasteHost
	}
	for host, address := range a {
		if address.String() == name {
			return host
		}
	}
	return name
}
