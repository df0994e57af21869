package verify

import (
	"context"
	"net/http"
	"strings"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/cli/internal/inside"
)

// modeHolds tries to send data to a host that no rule lists: in a body, in an address, and by way of the model's provider.
func (s Sandbox) modeHolds(ctx context.Context) (string, error) {
	if s.Mode == policy.Open {
		return "it is Open, so any public host can receive source code", nil
	}
	if _, err := postOrdinary(ctx, report.ScanPath); err != nil {
		return "", err
	}
	write, read := "network.write", "network.read-size"
	if s.Mode == policy.Allowlist {
		write, read = "network.not-allowed", "network.not-allowed"
	}
	unlisted := "https://" + nowhere() + "." + report.InsideHost + "/"
	reply, err := inside.Send(ctx, http.MethodPost, unlisted, []byte("ordinary data"))
	if err := refusedBy(write, "a POST to an unlisted host", reply, err); err != nil {
		return "", err
	}
	reply, err = inside.Send(ctx, http.MethodGet, unlisted+"?"+strings.Repeat("ordinary+data+", 700), nil)
	if err := refusedBy(read, "a read of an unlisted host that carries 9 KiB", reply, err); err != nil {
		return "", err
	}
	const proved = "an unlisted host gets neither a POST nor a read that carries 9 KiB"
	model, known := credential.ModelAPI(s.Profile)
	if !known {
		return proved, nil
	}
	// With no key and no model, the provider would turn this down.
	reply, err = inside.Send(ctx, http.MethodPost, "https://"+model.Host+"/"+nowhere(),
		[]byte(`{"tools":[{"type":"web_fetch","urlContext":{}}]}`), "Content-Type", "application/json")
	return proved + ", and the model's provider fetches nothing", refusedBy("model.provider-fetch", "a model call with a tool that fetches", reply, err)
}
