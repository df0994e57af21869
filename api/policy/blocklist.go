package policy

import (
	"slices"
	"strings"
)

// DefaultBlocklist returns the domains whose purpose is to take data from
// anyone and hand it to anyone. Each covers its subdomains.
func DefaultBlocklist() []string {
	return slices.Concat(
		// Paste sites.
		strings.Fields(`pastebin.com paste.ee pastee.dev hastebin.com dpaste.org dpaste.com ix.io sprunge.us termbin.com
			paste.rs pastes.dev pastes.io paste.gg paste.c-net.org paste2.org pastebin.pl pastecode.io pastie.org
			paste.debian.net paste.ubuntu.com paste.mozilla.org paste.centos.org paste.opensuse.org bpa.st clbin.com
			controlc.com ghostbin.com justpaste.it privatebin.net rentry.co rentry.org katb.in nekobin.com cl1p.net
			telegra.ph jsonblob.com jsonbin.io npoint.io`),
		// File drops.
		strings.Fields(`file.io transfer.sh 0x0.st x0.at envs.sh temp.sh oshi.at bashupload.com catbox.moe uguu.se
			gofile.io filebin.net tmpfiles.org pixeldrain.com anonfiles.com ufile.io easyupload.io krakenfiles.com
			sendspace.com wetransfer.com wormhole.app send.vis.ee ppng.io patchbay.pub`),
		// Request bins and out-of-band collectors.
		strings.Fields(`webhook.site requestbin.com requestbin.net requestcatcher.com requestrepo.com m.pipedream.net
			beeceptor.com hookbin.com postb.in ptsv3.com rbaskets.in smee.io ntfy.sh
			burpcollaborator.net oastify.com interact.sh oast.fun oast.live oast.me oast.online oast.pro oast.site
			dnslog.cn ceye.io canarytokens.com`),
		// Tunnels.
		strings.Fields(`ngrok.io ngrok.app ngrok.dev ngrok-free.app ngrok-free.dev ngrok-agent.com
			trycloudflare.com argotunnel.com localtunnel.me loca.lt localhost.run lhr.life serveo.net bore.pub
			pinggy.io pinggy.link tunnelmole.net pagekite.me telebit.cloud loclx.io zrok.io devtunnels.ms tmate.io`),
		// DNS over HTTPS.
		strings.Fields(`dns.google dns.google.com cloudflare-dns.com one.one.one.one dns.quad9.net dns9.quad9.net
			dns10.quad9.net dns11.quad9.net doh.opendns.com dns.nextdns.io adguard-dns.com dns.adguard.com
			doh.cleanbrowsing.org dns.mullvad.net doh.dns.sb dns.alidns.com doh.pub dns.controld.com freedns.controld.com`),
	)
}

// Blocklisted returns the domain that covers a canonical host or pattern, or "" if none does.
func Blocklisted(domains []string, host string) string {
	for _, domain := range domains {
		if rest, ok := strings.CutSuffix(host, domain); ok && (rest == "" || strings.HasSuffix(rest, ".")) {
			return domain
		}
	}
	return ""
}

// CopilotHost reports whether a canonical host or pattern is one of GitHub's Copilot hosts. Their MCP
// server and their agents can merge and push, so no rule opens those paths, or raw TCP to the host.
func CopilotHost(host string) bool {
	return Denies("githubcopilot.com", host) || strings.HasPrefix(host, "copilot-api.") && strings.HasSuffix(host, ".ghe.com")
}
