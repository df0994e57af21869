package proxy

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"cage.dev/cage/egress/internal/rules"
	"cage.dev/cage/egress/scan"
)

// readHead parses and scans all that comes before the body. The scan comes
// before any other verdict, since each verdict names the host and the path.
func (x *exchange) readHead() error {
	malformed := x.parse()
	if secret := x.scanHead(); secret != nil {
		return secret
	}
	if x.state.broken != nil {
		return &denial{rule: rules.BadPolicy}
	}
	return malformed
}

func (x *exchange) parse() error {
	in, tunnel := x.in, x.client.tunnel
	path := cmp.Or(in.URL.RawPath, in.URL.EscapedPath(), "/")
	x.about = subject{action: in.Method, host: in.Host, path: path}
	secure := x.client.tls || tunnel == nil && in.URL.Scheme == "https"
	port := rules.DefaultPort(secure)
	if tunnel != nil {
		port = tunnel.Port
	}
	to, err := x.client.endpoint(in.Host, port)
	if err != nil {
		return &denial{rule: rules.BadRequest, detail: "its host is not valid: " + err.Error()}
	}
	x.about.host, x.about.to = to.Authority(secure), to
	switch {
	case tunnel == nil && in.URL.Scheme != "http" && in.URL.Scheme != "https", in.URL.Opaque != "":
		return &denial{rule: rules.BadRequest, detail: "a request to the proxy needs a whole http or https URL"}
	case tunnel != nil && !tunnel.Agrees(to):
		return &denial{rule: rules.HostMismatch}
	}
	if err := x.parseUpgrade(); err != nil {
		return err
	}
	x.request = rules.Request{
		Endpoint: to, TLS: secure, Method: in.Method, Path: path, Query: in.URL.RawQuery,
		Overrides: slices.Concat(in.Header["X-Http-Method-Override"], in.Header["X-Http-Method"], in.Header["X-Method-Override"]),
		Sends:     in.ContentLength != 0 || x.websocket,
		Git:       rules.ClassifyGit(in.Method, path, in.URL.RawQuery, strings.Join(in.Header["Content-Type"], ",")),
	}
	x.takePullToken()
	x.request.Credentials, x.request.SignsIn = rules.Keys(x.state.policy, to.Host, in.Header)
	return nil
}

func (x *exchange) parseUpgrade() error {
	if !httpguts.HeaderValuesContainsToken(x.in.Header["Connection"], "upgrade") {
		return nil
	}
	switch wanted := strings.ToLower(strings.Join(x.in.Header["Upgrade"], ",")); {
	case wanted == "websocket" && x.in.Method == http.MethodGet:
		x.websocket = true
		return nil
	case wanted == "", wanted == "h2c", strings.HasPrefix(wanted, "tls/"):
		return nil // Java's clients offer these unasked, and carry on without them.
	default:
		return &denial{rule: rules.Upgrade, detail: "only an upgrade to WebSocket can be scanned"}
	}
}

// scanHead searches the head in one pass, and takes out of x.about each part that holds a secret.
func (x *exchange) scanHead() *denial {
	buffer := x.server.buffers.Get().(*copyBuffer)
	defer x.server.buffers.Put(buffer)
	head := append(buffer[:0], x.in.Method...)
	methodEnd := len(head)
	hosts := []string{x.in.Host, x.about.host, x.client.asked}
	if x.client.tunnel != nil {
		hosts = append(hosts, x.client.tunnel.ServerName)
	}
	for _, host := range slices.Compact(hosts) {
		head = append(append(head, '\n'), host...)
	}
	hostEnd := len(head)
	head = append(append(head, '\n'), x.about.path...)
	pathEnd := len(head)
	head = append(append(head, '?'), x.in.URL.RawQuery...)
	queryEnd := len(head)
	head = appendFields(appendFields(head, x.in.Header), x.in.Trailer)

	findings := x.state.scanner.Bytes(head)
	hidden := findings
	if x.state.censor != x.state.scanner {
		hidden = x.state.censor.Bytes(head)
	}
	for _, f := range hidden {
		if f.Rule == scan.Unscannable || len(hidden) >= scan.DefaultMaxFindings {
			f.Start, f.End = 0, len(head) // The scan stopped early.
		}
		if f.End > queryEnd && len(x.request.Overrides) > 0 {
			x.about.hidden = true // A suggested rule would name those methods.
		}
		if f.Start < methodEnd {
			x.about.action, x.about.hidden = redacted, true
		}
		if f.Start < hostEnd && f.End > methodEnd {
			x.about.host, x.about.to, x.about.hidden = redacted, rules.Endpoint{}, true
		}
		if f.Start < pathEnd && f.End > hostEnd {
			x.about.path, x.about.hidden = "/"+redacted, true
		}
	}
	if len(findings) == 0 {
		return nil
	}
	inURL := 0
	for inURL < len(findings) && findings[inURL].Start < queryEnd {
		inURL++
	}
	return refuseFor(append(listed("the URL", findings[:inURL]), listed("a header", findings[inURL:])...))
}

func appendFields(text []byte, fields http.Header) []byte {
	for name, values := range fields {
		text = append(append(text, "\n\n"...), name...) // After one line break, a name would pass for more of the base64 before it.
		for _, value := range values {
			text = append(append(text, ": "...), value...)
		}
	}
	return text
}
