// Package reconciler keeps each AgentSandbox's volumes, policies and pod as its
// spec asks, and reports what it observes.
package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/apptoken"
	"cage.dev/cage/controllers/internal/desired"
	"cage.dev/cage/controllers/internal/identity"
	"cage.dev/cage/controllers/internal/pulls"
)

// raceRetry is the pause after losing a race against another writer or a stale cache.
const raceRetry = 100 * time.Millisecond

type Reconciler struct {
	// Client reads from the manager's cache.
	Client client.Client
	// Live reads from the API server.
	Live     client.Reader
	Events   events.EventRecorder
	Settings settings.Settings
	Report   func(ctx context.Context, address string, id identity.Identity) (report.Report, error)
	Follow   func(ctx context.Context, address string, id identity.Identity, changed func())
	// Transport reaches the git hosts, the models' providers and the webhooks.
	Transport http.RoundTripper

	pulls     pulls.Watcher
	minter    apptoken.Minter
	followers followers
	// notices holds each namespace's notice.Queue.
	notices sync.Map
}

// Reconcile runs the steps, which change status in memory, and writes it once.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	sb := &v1alpha1.AgentSandbox{}
	if err := r.Client.Get(ctx, req.NamespacedName, sb); err != nil {
		r.pulls.Forget(req.String())
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !sb.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, r.endPod(ctx, sb) // Owner references remove the rest.
	}
	if sb.IsCache() && age(sb) > cacheLife {
		return ctrl.Result{}, r.removeCache(ctx, sb)
	}
	before := sb.DeepCopy()
	seen, err := r.converge(ctx, sb)
	if lostRace(err) {
		return ctrl.Result{RequeueAfter: raceRetry}, nil
	}
	if err != nil {
		seen.readiness = readinessOf(err)
	}
	seen.writeTo(sb)
	forTask := r.advance(sb, seen)
	statusErr := r.patchStatusIfChanged(ctx, before, sb)
	if lostRace(statusErr) {
		return ctrl.Result{RequeueAfter: raceRetry}, nil
	}
	if seen.reason == v1alpha1.ReasonAdmissionRefused {
		err = nil // Reported, and retried at the pace of other known causes.
	}
	if err := errors.Join(err, statusErr); err != nil {
		return ctrl.Result{}, err
	}
	if before.Asleep() != sb.Asleep() || before.OwesRound() != sb.OwesRound() || runOf(before) != runOf(sb) || !equality.Semantic.DeepEqual(answersIn(before), answersIn(sb)) {
		return ctrl.Result{RequeueAfter: raceRetry}, nil // The pod and the session follow from these.
	}
	if sb.IsCache() {
		return ctrl.Result{RequeueAfter: cmp.Or(min(seen.nextLook(), time.Second), expiryRecheck)}, nil
	}
	return ctrl.Result{RequeueAfter: min(cmp.Or(seen.nextLook(), forTask), cmp.Or(forTask, seen.nextLook()))}, nil
}

func runOf(sb *v1alpha1.AgentSandbox) string {
	return cmp.Or(sb.Status.Task, &v1alpha1.TaskStatus{}).Run
}

// converge runs the steps in order, stopping at the first that cannot go on.
func (r *Reconciler) converge(ctx context.Context, sb *v1alpha1.AgentSandbox) (observation, error) {
	s, err := desired.For(sb, r.Settings)
	if err != nil {
		return observation{readiness: failed(v1alpha1.ReasonInvalidSpec, err.Error())}, nil
	}
	workspace, err := r.findWorkspace(ctx, &s)
	if err != nil {
		return observation{}, err
	}
	rival, err := r.rivalFor(ctx, s, workspace)
	if err != nil {
		return observation{}, err
	}
	if rival != "" {
		message := fmt.Sprintf("sandbox %q already works on branch %q of %s", rival, sb.Spec.Branch, s.Repo)
		return observation{readiness: failed(v1alpha1.ReasonBranchInUse, message)}, nil
	}
	if workspace == nil {
		if wait, err := r.findCache(ctx, &s); wait || err != nil {
			return observation{readiness: starting(v1alpha1.ReasonFillingCache, "waiting for the repository's cache to be filled")}, err
		}
	}
	claims, err := r.ensureClaims(ctx, s)
	if err != nil {
		return observation{}, err
	}
	sb.Status.WorkspaceClaim = s.Claim
	if err := r.growClaims(ctx, s, claims); err != nil {
		return observation{}, err
	}

	// The policies precede the pod: the sidecars refuse to start without them.
	stored, err := r.ensurePolicies(ctx, s)
	if err != nil {
		return observation{}, err
	}
	seen, err := r.ensurePod(ctx, s, stored, claims)
	if err != nil {
		return seen, err
	}
	if seen.pod != nil && seen.phase == "" {
		r.observePod(ctx, &seen, stored, claims)
	}
	if seen.verdict, seen.forge = stored.verdict, &stored.forge; seen.report != nil {
		seen.quiet = r.follow(sb, seen.pod, stored.identity) && !seen.outdated && nothingDue(sb, seen.facts().Idle, stored.turns)
	}
	if stored.fault != nil {
		seen.invalid(stored.fault)
	}
	if facts := seen.facts(); facts.Uncached && facts.Setup == report.SetupSucceeded && !meta.IsStatusConditionTrue(sb.Status.Conditions, v1alpha1.ConditionSetUp) {
		if err := r.fillCache(ctx, s); err != nil { // The sandbox does not depend on it.
			ctrl.LoggerFrom(ctx).Error(err, "the next sandbox starts without a cache")
		}
	}
	return seen, nil
}

func (r *Reconciler) patchStatusIfChanged(ctx context.Context, before, sb *v1alpha1.AgentSandbox) error {
	if equality.Semantic.DeepEqual(before.Status, sb.Status) {
		return nil
	}
	patch := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
	if err := r.Client.Status().Patch(ctx, sb, patch); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("write status: %w", err))
	}
	r.announce(ctx, before, sb)
	r.announceShortages(before, sb)
	r.announceCalls(ctx, before, sb)
	return nil
}

// find reads an object into obj, and reports whether it exists. It asks the API
// server before it says no, since the cache may not have seen a recent create.
func (r *Reconciler) find(ctx context.Context, namespace, name string, obj client.Object) (bool, error) {
	key := client.ObjectKey{Namespace: namespace, Name: name}
	err := r.Client.Get(ctx, key, obj)
	if apierrors.IsNotFound(err) {
		err = r.Live.Get(ctx, key, obj)
	}
	if client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("read %q: %w", name, err)
	}
	return err == nil, nil
}

func lostRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// readinessOf tells a refusal, which a user must resolve, from a failure that may pass.
func readinessOf(err error) readiness {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return failed(v1alpha1.ReasonAdmissionRefused, err.Error())
	}
	return starting(v1alpha1.ReasonAPIError, err.Error())
}
