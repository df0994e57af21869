package reconciler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/controllers/internal/apptoken"
	"cage.dev/cage/controllers/internal/renew"
	"cage.dev/cage/internal/hostapi"
	"cage.dev/cage/internal/sigv4"
)

// trialTimeout is less than the CLI waits for the outcome.
const trialTimeout = 12 * time.Second

// try carries out the trial that a credential's Secret asks for, and writes the outcome there.
func (r *Reconciler) try(ctx context.Context, secret *corev1.Secret) error {
	trial, last := credential.TrialOf(secret)
	if trial.ID == last.ID {
		return nil
	}
	outcome := credential.Outcome{ID: trial.ID}
	c, err := credential.FromSecret(secret)
	if err == nil && c.Kind == credential.Forge {
		outcome.API, outcome.Lacks, err = r.tryToken(ctx, c, trial.Repo)
	} else if err == nil && c.Kind == credential.Model {
		outcome.Lacks, err = r.tryKey(ctx, c)
	}
	if hostapi.Denied(err) || hostapi.Answered(err, http.StatusUnprocessableEntity) {
		outcome.Lacks = append(outcome.Lacks, err.Error())
	} else if err != nil {
		outcome.Unknown = hostapi.Cause(err)
	}
	patch := client.MergeFromWithOptions(secret.DeepCopy(), client.MergeFromWithOptimisticLock{})
	document, _ := json.Marshal(outcome) // It holds only text.
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, credential.TriedAnnotation, string(document))
	if err := r.Client.Patch(ctx, secret, patch); client.IgnoreNotFound(err) != nil && !lostRace(err) { // A change brings it here again.
		return fmt.Errorf("record the trial of %q: %w", secret.Name, err)
	}
	return nil
}

func (r *Reconciler) tryToken(ctx context.Context, c credential.Credential, on repo.Repo) (kind githost.Kind, lacks []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	api := &hostapi.Client{Host: c.GitHost(), Token: c.Value, Username: c.Username, Transport: r.Transport}
	if err := r.Settings.Floor.CheckRepo(repo.Repo{Host: api.Host.Name}, true); err != nil {
		return api.Host.Kind, nil, err
	}
	if api.Host.Kind == githost.Plain {
		if api.Host.Kind, err = api.Identify(ctx); err != nil {
			return api.Host.Kind, nil, err
		}
	}
	if canonical, _ := repo.New(on.Host, on.Path); canonical != on || c.Fit(on) == 0 {
		on = repo.Repo{}
	}
	if request := appRequest(policy.Dispatcher{Repo: on, API: c.API, App: c.App, Push: true}, c.Value); c.App != 0 && on == (repo.Repo{}) {
		request.Host = api.Host
		return api.Host.Kind, nil, r.minter.Check(ctx, request)
	} else if c.App != 0 {
		if api.Token, err = (&apptoken.Minter{Transport: r.Transport}).Token(ctx, request); err != nil { // Never one from before the App was changed.
			return api.Host.Kind, nil, err
		}
	}
	lacks, err = api.Lacks(ctx, hostapi.Needs{Repo: on, Home: on, Write: true})
	return api.Host.Kind, lacks, err
}

// tryKey reads something that a model's provider shows only to a good key, and that costs nothing.
func (r *Reconciler) tryKey(ctx context.Context, c credential.Credential) (lacks []string, err error) {
	switch failure := c.Access.Failure; {
	case failure == renew.Ended:
		return []string{failure}, nil
	case failure != "":
		return nil, errors.New(failure)
	case c.Probe() == "":
		return nil, nil
	}
	api, key := c.ModelAPIs()[0], c.Swaps()[0]
	if err := r.Settings.Floor.CheckGrant(policy.Rule{Host: api.Host, Private: c.Endpoint != nil && r.Settings.Floor.NoPrivate}); err != nil {
		return nil, err // The operator's own calls reach any address.
	}
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Probe(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Anthropic-Version", "2023-06-01")
	if c.IsSetupToken() {
		request.Header.Set("Anthropic-Beta", "oauth-2025-04-20")
	}
	if request.Header.Set(key.Header, map[bool]string{true: "Bearer "}[key.Header == "Authorization"]+key.Value); key.AWS != nil {
		if err := sigv4.Sign(request, key, time.Now()); err != nil {
			return nil, err
		}
	}
	reply, err := r.Transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be reached", request.URL.Host)
	}
	defer reply.Body.Close()
	switch status := reply.StatusCode; {
	case status == http.StatusOK:
		return nil, nil
	case status == http.StatusUnauthorized, status == http.StatusBadRequest && c.Name == string(policy.Gemini):
		return []string{request.URL.Host + " rejects the key"}, nil
	case status == http.StatusForbidden:
		return nil, fmt.Errorf("%s rejects the key, or does not let it list models", request.URL.Host)
	}
	return nil, fmt.Errorf("%s answered %d", request.URL.Host, reply.StatusCode)
}
