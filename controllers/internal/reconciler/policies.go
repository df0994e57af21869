package reconciler

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/api/waiver"
	"cage.dev/cage/controllers/internal/desired"
	"cage.dev/cage/controllers/internal/identity"
	"cage.dev/cage/controllers/internal/task"
)

// storedPolicies is what ensurePolicies left in the cluster.
type storedPolicies struct {
	desired.Documents
	identity identity.Identity
	// fault says what in the spec could not be honoured.
	fault error
	// verdict says what these policies make of a request.
	verdict func(approval.Grant) approval.State
	forge   forgeAccess
	// turns are the times at which they would come out otherwise.
	turns []time.Time
}

func (r *Reconciler) ensurePolicies(ctx context.Context, s desired.Sandbox) (storedPolicies, error) {
	stored, err := r.readStored(ctx, s)
	if err != nil {
		return storedPolicies{}, err
	}
	policies := s.Policies(stored)
	turns := s.Turns(stored)
	var mintErr error
	if key := s.AppKey(stored); key != "" && (!stopping(s.Object) || task.Live(s.Object, time.Now())) {
		request := appRequest(policies.Dispatcher, key)
		stored.Minted, mintErr = r.minter.Token(ctx, request)
		policies, turns = s.Policies(stored), append(turns, r.minter.RenewAt(request))
	}
	docs, err := s.Documents(policies)
	if err != nil {
		return storedPolicies{}, err
	}
	secrets := []*corev1.Secret{docs.Egress, docs.Dispatcher}
	if pull := s.PullSecret(); pull != nil {
		secrets = append(secrets, pull)
	}
	for _, want := range secrets {
		got := &corev1.Secret{}
		if err := r.apply(ctx, want, got, func() { got.Data = want.Data }); err != nil {
			return storedPolicies{}, err
		}
	}
	got := &corev1.ConfigMap{}
	if err := r.apply(ctx, docs.Session, got, func() { got.Data = docs.Session.Data }); err != nil {
		return storedPolicies{}, err
	}
	writeFloor(s, policies)
	writeUnreadable(s, stored.Unreadable)
	s.Object.Status.Rules = policies.Session.Rules
	forge := forgeAccess{policies.Dispatcher, s.Object.Namespace + "/" + policies.Credential, mintErr, s.Unable(policies)}
	return storedPolicies{Documents: docs, identity: stored.Identity, fault: policies.Fault, verdict: s.Judge(stored), forge: forge, turns: turns}, nil
}

// writeUnreadable names the Secrets that may be meant for s, and cannot be read.
func writeUnreadable(s desired.Sandbox, unreadable []credential.Unreadable) {
	var names []string
	for _, u := range unreadable {
		if u.Fit(s.Repo) > 0 {
			names = append(names, u.Secret)
		}
	}
	if len(names) == 0 {
		meta.RemoveStatusCondition(&s.Object.Status.Conditions, v1alpha1.ConditionCredentialsReadable)
		return
	}
	slices.Sort(names)
	setCondition(s.Object, v1alpha1.ConditionCredentialsReadable, condition(false, v1alpha1.ReasonUnreadableSecret, fmt.Sprintf(
		`the Secret %s cannot be read, so the sandbox gets neither that credential nor a wider one; "cage auth list" says why`, strings.Join(names, ", "))))
}

// readStored gathers what goes into the policies beside the spec. A credential
// or a list of exceptions that cannot be read grants nothing.
func (r *Reconciler) readStored(ctx context.Context, s desired.Sandbox) (desired.Stored, error) {
	stored := desired.Stored{Now: time.Now()}
	namespace, log := s.Object.Namespace, ctrl.LoggerFrom(ctx)

	current := &corev1.Secret{}
	_, err := r.find(ctx, namespace, s.EgressSecretName(), current)
	if err != nil {
		return stored, err
	}
	if id, ok := identity.FromPolicy(current.Data[layout.PolicyKey]); ok {
		stored.Identity, err = id.Renewed(time.Now())
	} else {
		stored.Identity, err = identity.New(time.Now())
	}
	if err != nil {
		return stored, err
	}

	pod := &corev1.Pod{}
	if err := r.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: s.Workspace}, pod); client.IgnoreNotFound(err) != nil {
		return stored, fmt.Errorf("read pod: %w", err)
	}
	stored.PodEnding = !pod.DeletionTimestamp.IsZero()

	var secrets corev1.SecretList
	if err := r.Client.List(ctx, &secrets, client.InNamespace(namespace), client.MatchingFields{roleIndex: v1alpha1.RoleCredential}); err != nil {
		return stored, fmt.Errorf("list credentials: %w", err)
	}
	for i := range secrets.Items {
		c, err := credential.FromSecret(&secrets.Items[i])
		if err != nil {
			stored.Unreadable = append(stored.Unreadable, credential.Salvage(&secrets.Items[i]))
			continue
		}
		stored.Credentials = append(stored.Credentials, c)
	}

	waivers := &corev1.ConfigMap{}
	if err := r.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: waiver.ConfigMapName(s.Repo)}, waivers); client.IgnoreNotFound(err) != nil {
		return stored, fmt.Errorf("read exceptions: %w", err)
	}
	if stored.Waivers, err = waiver.Read(waivers); err != nil {
		log.Error(err, "ignoring the repository's exceptions")
	}
	if stored.Approvals, err = waiver.ReadApprovals(waivers); err != nil {
		log.Error(err, "ignoring the repository's approvals")
	}
	return stored, nil
}

// apply creates want, or reads it into got and writes back what update changes.
func (r *Reconciler) apply(ctx context.Context, want, got client.Object, update func()) error {
	exists, err := r.find(ctx, want.GetNamespace(), want.GetName(), got)
	if err != nil {
		return err
	}
	if exists {
		before := got.DeepCopyObject().(client.Object)
		update()
		if !reflect.DeepEqual(before, got) { // The semantic one would walk each byte of a policy.
			err = r.Client.Patch(ctx, got, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		}
	} else {
		err = r.Client.Create(ctx, want)
	}
	if err != nil {
		return fmt.Errorf("store %q: %w", want.GetName(), err)
	}
	return nil
}
