package reconciler

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/internal/notice"
)

// announceCalls tells the events and the webhook what a sandbox newly needs its user for. It follows
// a status that was stored, so a restart of the operator repeats nothing.
func (r *Reconciler) announceCalls(ctx context.Context, before, sb *v1alpha1.AgentSandbox) {
	var texts []string
	for _, call := range sb.NewCalls(before) {
		r.Events.Eventf(sb, nil, corev1.EventTypeNormal, call.Reason, "Observe", "the sandbox %s", call.Text)
		texts = append(texts, call.Text)
	}
	if was, now := before.Status.Agent, sb.Status.Agent; now != nil && now.State == report.AgentWorking && (was == nil || was.Turn != now.Turn) {
		r.Events.Eventf(sb, nil, corev1.EventTypeNormal, "AgentWorking", "Observe", "the agent has taken up a task")
	}
	if runOf(before) != runOf(sb) && runOf(sb) != "" {
		r.Events.Eventf(sb, nil, corev1.EventTypeNormal, "TaskRound", "Observe", "%s", sb.Status.Task.Message)
	}
	if hook := r.webhook(ctx, sb.Namespace); hook == nil || len(texts) == 0 {
		return
	}
	queue, _ := r.notices.LoadOrStore(sb.Namespace, notice.New(func(text string) { r.post(r.followers.life, sb.Namespace, text) }))
	own, _ := repo.Parse(sb.Spec.Repo) // The branch must do for one that is malformed.
	queue.(*notice.Queue).Add(fmt.Sprintf("%s (%s)", sb.Spec.Branch, own.Path), texts...)
}

// webhook returns a namespace's, or nil.
func (r *Reconciler) webhook(ctx context.Context, namespace string) *corev1.Secret {
	secret := &corev1.Secret{}
	if r.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: v1alpha1.WebhookSecret}, secret) != nil {
		return nil
	}
	return secret
}

// post tries once: a message that got no answer may have arrived.
func (r *Reconciler) post(ctx context.Context, namespace, text string) {
	hook := r.webhook(ctx, namespace)
	if hook == nil {
		return
	}
	if err := notice.Post(ctx, r.Transport, strings.TrimSpace(string(hook.Data[v1alpha1.WebhookKey])), text); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "a notification is lost", "namespace", namespace)
		r.Events.Eventf(hook, nil, corev1.EventTypeWarning, "WebhookFailed", "Notify", "%.1000s", err.Error())
	}
}
