package desired

import (
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
)

// Documents are Policies as the objects that the pod mounts.
type Documents struct {
	Egress, Dispatcher *corev1.Secret
	Session            *corev1.ConfigMap
	// EgressDigest and DispatcherDigest are what the sidecars report once they have read these.
	EgressDigest, DispatcherDigest string
	// Digest covers all three. It covers the CA's key too, so it helps nobody to guess a token.
	Digest string
}

func (s Sandbox) Documents(p Policies) (Documents, error) {
	egress, egressErr := json.Marshal(p.Egress)
	dispatcher, dispatcherErr := json.Marshal(p.Dispatcher)
	session, sessionErr := json.Marshal(p.Session)
	if err := errors.Join(egressErr, dispatcherErr, sessionErr); err != nil {
		return Documents{}, fmt.Errorf("encode policies: %w", err)
	}
	secret := func(name string, document []byte) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: s.ownedMeta(name), Data: map[string][]byte{layout.PolicyKey: document}}
	}
	d := Documents{
		Egress:           secret(s.EgressSecretName(), egress),
		Dispatcher:       secret(s.dispatcherSecretName(), dispatcher),
		Session:          &corev1.ConfigMap{ObjectMeta: s.ownedMeta(s.sessionName()), Data: map[string]string{layout.SessionKey: string(session)}},
		EgressDigest:     policy.Digest(egress),
		DispatcherDigest: policy.Digest(dispatcher),
	}
	for _, file := range p.Settings {
		d.Session.Data[file.Path], session = file.Content, append(session, file.Content...)
	}
	d.Digest = policy.Digest(append([]byte(d.EgressDigest+d.DispatcherDigest), session...))
	return d, nil
}
