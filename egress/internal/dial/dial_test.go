package dial

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/rules"
)

var origin = rules.Endpoint{Host: "a.test", Port: 80}

// newDialer gives each lookup the next of answers. Dialling reaches nothing: 203.0.113.1 hangs, and the rest are pipes.
func newDialer(t *testing.T, now *time.Time, answers ...string) (*Dialer, chan string) {
	dialled := make(chan string, 8)
	d, err := New(Network{
		Resolve: func(context.Context, string) (addrs []netip.Addr, _ error) {
			for text := range strings.FieldsSeq(answers[0]) {
				addrs = append(addrs, netip.MustParseAddr(text))
			}
			answers = answers[1:]
			return addrs, nil
		},
		Dial: func(ctx context.Context, _, address string) (net.Conn, error) {
			if address == "203.0.113.1:80" {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			dialled <- address
			conn, _ := net.Pipe()
			return conn, nil
		},
	}, policy.Uplink{}, func() time.Time { return *now })
	if err != nil {
		t.Fatal(err)
	}
	return d, dialled
}

func TestItDialsWhatItCheckedWhateverTheNameSaysLater(t *testing.T) {
	now := time.Now()
	d, dialled := newDialer(t, &now, "10.0.0.1 203.0.113.1 203.0.113.2", "10.0.0.1")
	route, err := d.Route(t.Context(), origin, rules.Decision{})
	if _, again := d.Route(t.Context(), origin, rules.Decision{}); err != nil || again != nil {
		t.Fatal(err, again)
	}
	now = now.Add(cacheLifetime)
	if _, err := d.Route(t.Context(), origin, rules.Decision{}); !errors.Is(err, ErrPrivate) {
		t.Errorf("once the name is private: %v", err)
	}
	if _, err := d.Connect(t.Context(), route); err != nil {
		t.Fatal(err)
	}
	if got := <-dialled; got != "203.0.113.2:80" || len(dialled) > 0 {
		t.Errorf("dialled %s, and %d more", got, len(dialled))
	}
}

func TestARouteLeadsOnlyToItsOwnEndpoint(t *testing.T) {
	now := time.Now()
	d, dialled := newDialer(t, &now, "203.0.113.2")
	route, err := d.Route(t.Context(), origin, rules.Decision{})
	if err != nil {
		t.Fatal(err)
	}
	request, _ := http.NewRequest(http.MethodGet, "http://b.test/", nil)
	if _, err := d.RoundTrip(route, request); err == nil || len(dialled) > 0 { //nolint:bodyclose // There is no reply.
		t.Errorf("error %v, %d dialled", err, len(dialled))
	}
}

func TestAClustersNamesArePrivateAtAnyAddress(t *testing.T) {
	now := time.Now()
	for host, want := range map[string]error{
		"db": ErrPrivate, "db.team.svc.cluster.local": ErrPrivate, "db.team.svc.k8s.example.com": ErrPrivate, "1-2-3-4.team.pod.k8s.example.com": ErrPrivate,
		"www.example.com": nil, "k8s.example.com": nil,
	} {
		d, _ := newDialer(t, &now, "203.0.113.2")
		d.network.Search = []string{"cage.svc.k8s.example.com", "svc.k8s.example.com", "k8s.example.com", "example.com"}
		_, err := d.Route(t.Context(), rules.Endpoint{Host: host, Port: 80}, rules.Decision{})
		_, underRule := d.Route(t.Context(), rules.Endpoint{Host: host, Port: 80}, rules.Decision{Private: true})
		if !errors.Is(err, want) || underRule != nil {
			t.Errorf("%s: %v, and under a private rule %v", host, err, underRule)
		}
	}
}

func TestANameThatOnlyTheProxyMayKnow(t *testing.T) {
	read, rule := rules.Decision{Allowed: true, Rule: rules.Read}, rules.Decision{Allowed: true, Rule: rules.AllowRule}
	private := rules.Decision{Allowed: true, Rule: rules.AllowRule, Private: true}
	unknown, down, intranet := &net.DNSError{IsNotFound: true}, &net.DNSError{IsTimeout: true}, []string{"*.corp.example.com"}
	for _, tt := range []struct {
		name, host string
		public     error
		noProxy    []string
		allowed    rules.Decision
		want       error
	}{
		{"public names resolve", "wiki.example.com", nil, intranet, read, ErrUnknownName},
		{"and a plain rule names it", "wiki.example.com", nil, nil, rule, ErrUnknownName},
		{"and a private rule does", "wiki.example.com", nil, nil, private, nil},
		{"none resolves", "wiki.example.com", unknown, nil, read, ErrUnchecked},
		{"and a rule names it", "wiki.example.com", unknown, nil, rule, nil},
		{"and the intranet is named", "wiki.example.com", unknown, intranet, read, nil},
		{"and it is the intranet's", "wiki.corp.example.com", unknown, intranet, read, unknown},
		{"and it cannot be public", "wiki.corp", unknown, intranet, read, ErrUnknownName},
		{"it cannot be told", "wiki.example.com", down, intranet, read, down},
	} {
		d, err := New(Network{Resolve: func(_ context.Context, name string) ([]netip.Addr, error) {
			if name == tt.host+"." {
				return nil, unknown
			}
			return nil, tt.public
		}}, policy.Uplink{Proxy: "http://proxy.test", NoProxy: tt.noProxy}, time.Now)
		if err != nil {
			t.Fatal(err)
		}
		if route, err := d.Route(t.Context(), rules.Endpoint{Host: tt.host, Port: 443}, tt.allowed); !errors.Is(err, tt.want) || (route == nil) != (err != nil) {
			t.Errorf("%s: %v, want %v", tt.name, err, tt.want)
		}
	}
}
