package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/repo"
)

// Try has the operator try the credential in a Secret, and on r if it is granted to that. An outcome that does not come is an unknown one.
func (c *Cluster) Try(ctx context.Context, name string, r repo.Repo) credential.Outcome {
	ctx, cancel := context.WithTimeoutCause(ctx, operatorTimeout, ErrNoOperator)
	defer cancel()
	trial, secret := credential.Trial{ID: rand.Text(), Repo: r}, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: name}}
	patch := client.MergeFrom(secret.DeepCopy())
	document, _ := json.Marshal(trial) // It holds only text.
	secret.Annotations = map[string]string{credential.TryAnnotation: string(document)}
	var outcome credential.Outcome
	err := c.Patch(ctx, secret, patch)
	if err == nil {
		err = c.Until(ctx, func() (bool, error) {
			err := c.Get(ctx, c.key(name), secret)
			_, outcome = credential.TrialOf(secret)
			return outcome.ID == trial.ID, err
		}, Source{&corev1.SecretList{}, name})
	}
	if err != nil {
		return credential.Outcome{Unknown: err.Error()}
	}
	return outcome
}
