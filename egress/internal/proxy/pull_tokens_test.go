package proxy_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/rules"
)

func withEngine(p *policy.Egress) { p.Engine = true }

// pullToken asks host for a token, which gives out issued. It returns the one that the client got.
func (w *world) pullToken(client *http.Client, host, issued string, headers ...string) string {
	w.handle(func(rw http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(rw, `{"access_token":%q,"refresh_token":%[1]q,"expires_in":300}`, issued)
	})
	defer w.handle(nil)
	defer w.trace()
	var got struct {
		Token string `json:"access_token"`
	}
	body := w.do(client, w.get("https://"+host+"/v2/Token/?scope=a", headers...)).body
	if err := json.Unmarshal([]byte(body), &got); err != nil || got.Token != issued && strings.Contains(body, issued) {
		w.Errorf("the reply is %s", body)
	}
	return got.Token
}

func TestARegistrysTokenForACredentialStaysOutside(t *testing.T) {
	eachWay(t, func(w *world, client *http.Client) {
		issued := rand.Text()
		bearer := []string{"Authorization", "Bearer " + w.pullToken(client, "registry.test", issued, "Authorization", placeholder)}
		if a := w.allowed(w.do(client, w.get("https://registry.test/v2/", bearer...)), rules.OpenMode); bearer[1] == "Bearer "+issued || a.Header.Get("Authorization") != "Bearer "+issued {
			w.Errorf("%q arrived as %q", bearer[1], a.Header.Get("Authorization"))
		}
		if a := w.allowed(w.do(client, w.get("https://echo.test/v2/", bearer...)), rules.OpenMode); strings.Contains(fmt.Sprint(a), issued) {
			w.Error("another host got the token")
		}
		w.refused(w.do(client, w.post("https://registry.test/other", "data", bearer...)), rules.CredentialScope, issued)
		w.handle(func(rw http.ResponseWriter, r *http.Request) {
			vendors := `,"tenant":"a"` // With a field of its own, only the request shows it to be a token.
			if r.URL.RequestURI() == "/login" {
				vendors = ""
			}
			http.ServeContent(rw, r, "", w.now(), strings.NewReader(`{"token":"`+issued+`"`+vendors+`}`))
		})
		if got := w.do(client, w.get("https://registry.test/token", "Authorization", placeholder, "Range", "bytes=1-")); strings.Contains(got.body, issued) {
			w.Error("a part of the reply brought the token in")
		}
		for _, path := range []string{"/token/x/..", "/proxy_auth", "/login?scope=repository%3Aacme%2Fapp%3Apull", "/login"} {
			if got := w.do(client, w.get("https://registry.test"+path, "Authorization", placeholder)); got.StatusCode != http.StatusOK || strings.Contains(got.body, issued) {
				w.Errorf("%s gave status %d, %s", path, got.StatusCode, got.body)
			}
		}
		w.handle(func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprintf(rw, `{"refresh_token":%q}`, issued) })
		if got := w.do(client, w.get("https://registry.test/exchange", "Authorization", placeholder)); got.StatusCode != http.StatusOK || strings.Contains(got.body, issued) {
			w.Errorf("a refresh token came as status %d, %s", got.StatusCode, got.body)
		}
	}, withEngine, withToken(rand.Text()))
}

func TestOtherRepliesToACredentialArriveWholeAndAtOnce(t *testing.T) {
	w := newWorld(t, withEngine, withToken(rand.Text()))
	client := w.client(way{})
	for _, sent := range []string{`{"token":"a1","amount":5}`, `{"scope":"a"}`, `{}`, `[{"token":"a1"}]`, `{"token":`, "a", `{"scope":"` + strings.Repeat("a", 2<<20) + `"}`} {
		w.handle(func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprint(rw, sent) })
		if got := w.do(client, w.get("https://registry.test/orders", "Authorization", placeholder)).body; got != sent {
			t.Errorf("%.40s arrived as %.40s", sent, got)
		}
	}
	for kind, sent := range map[string]string{"application/json": `{"type":"added"}` + "\n", "text/event-stream": ""} {
		w.handle(func(rw http.ResponseWriter, r *http.Request) {
			rw.Header().Set("Content-Type", kind)
			fmt.Fprint(rw, sent)
			rw.(http.Flusher).Flush()
			<-r.Context().Done()
		})
		reply, err := client.Do(w.get("https://registry.test/watch", "Authorization", placeholder))
		if err != nil {
			t.Fatal(err)
		}
		got := make([]byte, len(sent))
		if _, err := io.ReadFull(reply.Body, got); err != nil || string(got) != sent {
			t.Errorf("a stream of %s starts with %q, %v", kind, got, err)
		}
		reply.Body.Close()
	}
}

func TestARegistrysOwnTokenCostsLittle(t *testing.T) {
	w := newWorld(t, withEngine, mode(policy.RestrictWrites))
	client, long := w.client(way{}), strings.Repeat("a", 2000)
	for token, cheap := range map[string]bool{w.pullToken(client, "echo.test", long): true, long + "b": false} {
		before := w.spent()
		if w.allowed(w.do(client, w.get("https://echo.test/v2/", "Authorization", "Bearer "+token)), rules.Read); (w.spent()-before < 200) != cheap {
			t.Errorf("a token of %d bytes cost %d", len(token), w.spent()-before)
		}
	}
}

func TestAnEnginePushesNoImage(t *testing.T) {
	w := newWorld(t)
	client := w.client(way{})
	paths := []string{"/v2/a/blobs/uploads/", "/v2/a/b/manifests/latest", "/repository/x//V2/a/%62lobs/uploads/1"}
	for _, path := range paths {
		w.allowed(w.do(client, w.post("https://echo.test"+path, "data")), rules.OpenMode)
	}
	w.apply(withEngine)
	for _, path := range paths {
		w.refused(w.do(client, w.post("https://echo.test"+path, "data")), rules.ImagePush)
		w.allowed(w.do(client, w.get("https://echo.test"+path)), rules.OpenMode)
	}
	w.allowed(w.do(client, w.post("https://echo.test/v2/orders", "data")), rules.OpenMode)
}
