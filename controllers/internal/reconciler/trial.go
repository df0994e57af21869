package reconciler

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/apptoken"
	"cage.dev/cage/internal/hostapi"
)

// trialTimeout is less than the CLI waits for the outcome.
const trialTimeout = 12 * time.Second

// try carries out the trial that a credential's Secret asks for, and writes the outcome there.
func (r *Reconciler) try(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	secret := &corev1.Secret{}
	if err := r.Client.Get(ctx, req.NamespacedName, secret); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	trial, last := credential.TrialOf(secret)
	if trial.ID == last.ID || secret.Labels[v1alpha1.RoleLabel] != v1alpha1.RoleCredential {
		return ctrl.Result{}, nil
	}
	outcome := credential.Outcome{ID: trial.ID}
	c, err := credential.FromSecret(secret)
	if err == nil && c.Kind == credential.Forge {
		outcome.API, outcome.Lacks, err = r.tryToken(ctx, c, trial.Repo)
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
		return ctrl.Result{}, fmt.Errorf("record the trial of %q: %w", secret.Name, err)
	}
	return ctrl.Result{}, nil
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
