//go:build e2e

package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/egress/internal/leaf/leaftest"
	"cage.dev/cage/egress/internal/must"
	"cage.dev/cage/egress/scan/scantest"
)

// sandbox is the real program in a fenced pod, with a resolver, an origin and a dispatcher around it.
type sandbox struct {
	*pod
	policy policy.Egress
	egress *exec.Cmd

	mu   sync.Mutex
	seen []string
}

func (s *sandbox) note(event string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = append(s.seen, event)
}

func (s *sandbox) saw(part string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.seen, func(event string) bool { return strings.Contains(event, part) })
}

func (s *sandbox) serveHTTP(listener net.Listener, name string) {
	s.Cleanup(func() { listener.Close() })
	_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.note(fmt.Sprint(name, " ", r.Host, r.URL, " ", string(body)))
		fmt.Fprint(w, "hello from ", name)
	}))
}

func newSandbox(t *testing.T) *sandbox {
	s := &sandbox{pod: newPod(t), policy: newPolicy(t)}
	worldCA := leaftest.CA(t)
	s.policy.Uplink.ExtraCAs, s.policy.Blocklist = worldCA.Cert, []string{"paste.test"}
	s.policy.Allow = []policy.Rule{{Name: "db", Host: "db.test", Ports: []int32{5432}, RawTCP: true}}
	resolver := &dns.Server{PacketConn: s.listenUDP(s.outside, 0, at(node4, 53)), Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		question, reply := query.Question[0], new(dns.Msg).SetReply(query)
		s.note("dns " + question.Name)
		if reply.RecursionAvailable = true; question.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(origin4)}}
		}
		_ = w.WriteMsg(reply)
	})}
	go func() { _ = resolver.ActivateAndServe() }()
	go s.serveHTTP(s.listen(s.outside, 0, at(origin4, 80)), "origin")
	go s.serveHTTP(s.listen(s.outside, 0, at(origin4, 5432)), "database")
	go s.serveHTTP(tls.NewListener(s.listen(s.outside, 0, at(origin4, 443)), leaftest.AnyName(t, worldCA)), "origin")
	forge := filepath.Join(s.dir, filepath.Base(layout.ForgeSocket))
	go s.serveHTTP(must.Get(net.Listen("unix", forge))(t), "dispatcher")
	must.Do(t, os.Chmod(forge, 0o666))
	must.Do(t, os.WriteFile(filepath.Join(s.dir, "ca.crt"), []byte(s.policy.CA.Cert), 0o644))

	s.fence()
	digest := writePolicy(t, s.dir, s.policy)
	s.egress = exec.Command(filepath.Join(s.dir, "cage-egress"), "serve", "--policy", filepath.Join(s.dir, "policy.json"), "--sockets", s.dir)
	log := must.Get(os.Create(filepath.Join(s.dir, "audit")))(t)
	defer log.Close()
	s.egress.Stdout, s.egress.Stderr, s.egress.Env = log, os.Stderr, []string{layout.PodIPEnv + "=" + pod4, layout.NodeIPEnv + "=" + node4}
	s.start(layout.EgressUID, s.egress)
	t.Cleanup(func() {
		must.Do(t, s.egress.Process.Signal(syscall.SIGTERM))
		must.Do(t, s.egress.Wait())
	})
	s.awaitPolicy(digest)
	return s
}

// awaitPolicy asks the status port, as the operator does, until a policy is in force.
func (s *sandbox) awaitPolicy(digest string) {
	client := &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: leaftest.Pool(s.policy.CA)}, DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return s.dial(s.outside, 0, net.Dialer{}, "tcp", at(pod4, layout.StatusPort))
		},
	}}
	request := must.Get(http.NewRequest(http.MethodGet, "https://"+report.ServerName+report.Path, nil))(s)
	request.Header.Set("Authorization", "Bearer "+s.policy.StatusToken)
	for deadline, tick := time.Now().Add(waitLimit), time.Tick(20*time.Millisecond); ; <-tick {
		var got report.Report
		reply, err := client.Do(request)
		if err == nil {
			err = json.NewDecoder(reply.Body).Decode(&got)
			reply.Body.Close()
		}
		if got.Egress.PolicyDigest == digest {
			return
		}
		if time.Now().After(deadline) {
			s.Fatalf("the policy is not in force: %+v, %v", got, err)
		}
	}
}

func (s *sandbox) curl(args ...string) string {
	var out strings.Builder
	cmd := exec.Command("curl", append([]string{"-q", "-sS", "--max-time", "30", "--cacert", filepath.Join(s.dir, "ca.crt")}, args...)...)
	cmd.Stdout, cmd.Stderr = &out, &out
	s.start(layout.AgentUID, cmd)
	if err := cmd.Wait(); err != nil {
		fmt.Fprint(&out, err)
	}
	return out.String()
}

func (s *sandbox) expect(want string, args ...string) {
	s.Helper()
	if got := s.curl(args...); !strings.Contains(got, want) {
		s.Errorf("curl %q printed %q, want %q", args, got, want)
	}
}

func TestCurlWithAndWithoutTheProxy(t *testing.T) {
	s, key := newSandbox(t), scantest.GitHubToken()
	for _, proxy := range []string{"", "http://" + at("127.0.0.1", layout.ProxyPort)} {
		s.expect("hello from origin", "-x", proxy, "https://echo.test/secure")
		s.expect("hello from origin", "-x", proxy, "--http1.1", "-d", "clean", "https://echo.test/post")
		s.expect("hello from origin", "-x", proxy, "--http2", "http://echo.test/plain")
		s.expect("hello from dispatcher", "-x", proxy, "https://github.com/acme/app")
		s.expect("hello from database", "-x", proxy, "-p", "http://db.test:5432/")
		s.expect("rule secret.found", "-x", proxy, "-d", key, "https://echo.test/post")
		s.expect("rule network.blocklist", "-x", proxy, "https://paste.test/")
		s.expect("rule network.bare-ip", "-x", proxy, "https://"+origin4+"/")
		s.expect("rule network.host-mismatch", "-x", proxy, "-H", "Host: other.test", "https://echo.test/")
	}
	if !s.saw("echo.test/post clean") || !s.saw("dns echo.test.") {
		t.Error("control: the origin or the resolver saw nothing")
	}
	for _, leak := range []string{key, "paste.test", "other.test", "cluster.local", "dns github.com"} {
		if s.saw(leak) {
			t.Errorf("%q got out", leak)
		}
	}
	log := string(must.Get(os.ReadFile(filepath.Join(s.dir, "audit")))(t))
	if strings.Count(log, "\n") != 16 || strings.Count(log, `"target":"db.test:5432","verdict":"unscanned"`) != 2 || strings.Contains(log, key) {
		t.Errorf("audit log:\n%s", log)
	}
}

func TestAChangedPolicyAndAKilledWorker(t *testing.T) {
	s := newSandbox(t)
	s.expect("hello from origin", "https://echo.test/")
	s.policy.Deny = []policy.Rule{{Name: "no", Host: "echo.test"}}
	digest := writePolicy(t, s.dir, s.policy)
	s.awaitPolicy(digest)
	s.expect("rule network.deny", "https://echo.test/")

	var children []string
	for _, list := range must.Get(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", s.egress.Process.Pid)))(t) {
		children = append(children, strings.Fields(string(must.Get(os.ReadFile(list))(t)))...)
	}
	if len(children) != 1 {
		t.Fatalf("workers: %v", children)
	}
	must.Do(t, syscall.Kill(must.Get(strconv.Atoi(children[0]))(t), syscall.SIGKILL))
	s.awaitPolicy(digest)
	s.expect("rule network.deny", "https://echo.test/")
	s.expect("hello from origin", "https://other.test/")
}
