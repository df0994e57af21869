package notice

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestANoisySandboxIsHeldBackAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := make(chan string, 1000)
		q := New(func(text string) { sent <- text })
		for i := range 600 {
			q.Add("noisy", fmt.Sprint("is done ", i))
			if i == 300 {
				q.Add("calm", "has a question", "has a question")
			}
			time.Sleep(time.Second) // The bubble's clock.
		}
		early := len(sent)
		time.Sleep(time.Hour)
		synctest.Wait()
		close(sent)
		var all []string
		for text := range sent {
			all = append(all, text)
		}
		whole := strings.Join(all, "\n")
		if early > 8 || strings.Count(whole, "calm has a question.") != 1 || strings.Count(whole, "is done 599") != 1 || all[0] != "noisy is done 0." {
			t.Errorf("%d messages in ten minutes, and in all:\n%s", early, whole)
		}
	})
}

func TestADeadReceiverDelaysNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dead, sent := make(chan struct{}), make(chan string, 10)
		q := New(func(text string) { <-dead; sent <- text })
		for i := range 100 {
			q.Add(fmt.Sprint("box-", i), "is done") // If this waited, the bubble would be deadlocked.
			synctest.Wait()
		}
		close(dead)
		if first, rest := <-sent, <-sent; first != "box-0 is done." || !strings.HasSuffix(rest, "\n79 more need you.") {
			t.Errorf("got %q and %q", first, rest)
		}
	})
}

func TestPostKeepsTextAsTextAndTheAddressToItself(t *testing.T) {
	var got []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if got = append(got, r.URL.Path+" "+string(body)); r.URL.Path == "/moved" {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}
	}))
	if err := Post(t.Context(), http.DefaultTransport, server.URL+"/hook", "<!channel>"); err != nil ||
		got[0] != `/hook {"text":"\u0026lt;!channel\u0026gt;","message":"\u003c!channel\u003e"}` {
		t.Errorf("got %q, %v", got, err)
	}
	if err := Post(t.Context(), http.DefaultTransport, server.URL+"/moved", "a"); err == nil || len(got) != 2 {
		t.Errorf("after a redirect: %q, %v", got, err)
	}
	server.Close()
	for _, address := range []string{server.URL + "/private", "file:///private", "private"} {
		if err := Post(t.Context(), http.DefaultTransport, address, "a"); err == nil || strings.Contains(err.Error(), "private") {
			t.Errorf("%s: %v", address, err)
		}
	}
}
