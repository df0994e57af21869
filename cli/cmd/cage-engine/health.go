//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"cage.dev/cage/api/layout"
)

// Docker's defaults for the pause between two health checks, and for that during the start period.
const usualInterval, startInterval = 30 * time.Second, 5 * time.Second

var podman = http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", layout.EngineSocket)
}}}

func get[T any](path string) (answer T, err error) {
	reply, err := podman.Get("http://podman/v5.0.0/libpod/containers/" + path) //nolint:noctx // It lives as long as the container.
	if err != nil {
		return answer, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return answer, errors.New(reply.Status)
	}
	err = json.NewDecoder(reply.Body).Decode(&answer)
	return answer, err
}

// checkHealth runs the containers' health checks. Podman leaves that to systemd, and a pod has none.
func checkHealth() {
	var checked sync.Map
	filters := url.QueryEscape(`{"health":["starting","healthy","unhealthy"]}`)
	for range time.Tick(time.Second) {
		running, _ := get[[]struct{ ID string }]("json?filters=" + filters) // The next look makes up for a failure.
		for _, container := range running {
			if _, already := checked.LoadOrStore(container.ID, true); !already {
				go func() {
					defer checked.Delete(container.ID)
					checkWhileRunning(container.ID)
				}()
			}
		}
	}
}

func checkWhileRunning(id string) {
	type health struct{ Status string }
	container, err := get[struct {
		Config struct {
			Healthcheck struct{ Interval, StartPeriod time.Duration }
		}
	}](id + "/json")
	check, started := container.Config.Healthcheck, time.Now()
	for last := (health{"starting"}); err == nil; last, err = get[health](id + "/healthcheck") {
		pause := cmp.Or(check.Interval, usualInterval)
		if last.Status != "healthy" && time.Since(started) < check.StartPeriod {
			pause = min(pause, startInterval)
		}
		time.Sleep(pause)
	}
}
