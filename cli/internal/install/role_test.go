package install

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/api/waiver"
)

// outcome is who stopped a request, if anyone.
type outcome string

const (
	passes   outcome = "passes"
	byRBAC   outcome = "refused by RBAC"
	byPolicy outcome = "refused by the policy"
)

// The people of the test. Each is bound in every namespace.
const (
	// user has cage-user and nothing else.
	user = "user"
	// generous has cage-user, and another role that opens all but Secrets.
	generous = "generous"
	// stranger has only that other role. It is the control: the policy alone stops generous.
	stranger = "stranger"
)

// request is one call. A write is a dry run, which admission judges all the same.
type request struct{ method, path, body string }

func (r request) as(t *testing.T, name string) (outcome, error) {
	config := rest.CopyConfig(adminConfig)
	config.Impersonate.UserName = name
	call := kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient().Verb(r.method).RequestURI(r.path)
	if r.body != "" {
		kind := map[bool]string{true: "application/strategic-merge-patch+json", false: "application/json"}[r.method == "PATCH"]
		if r.method == "PATCH" && strings.Contains(r.path, "cage.dev") {
			kind = "application/merge-patch+json"
		}
		call.SetHeader("Content-Type", kind).Body([]byte(r.body))
		if r.method != "DELETE" {
			call.Param("dryRun", "All")
		}
	}
	err := call.Do(t.Context()).Error()
	switch text := fmt.Sprint(err); {
	// With no node, a connection that the API server has admitted gets no further.
	case err == nil, strings.Contains(text, "does not have a host assigned"), strings.Contains(text, "address not allowed"):
		return passes, err
	case strings.Contains(text, "ValidatingAdmissionPolicy 'cage-user'") && !strings.Contains(text, "resulted in error"):
		return byPolicy, err
	case strings.Contains(text, "cannot") && strings.Contains(text, "is forbidden: User"):
		return byRBAC, err
	}
	return "fails otherwise", err
}

func bind(t *testing.T, role string, names ...string) {
	binding := &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role}}
	for _, name := range names {
		binding.Subjects = append(binding.Subjects, rbacv1.Subject{Kind: "User", Name: name})
	}
	must(t, admin.Create(t.Context(), binding))
}

// populate stores a sandbox's objects, and look-alikes that are not cage's.
func populate(t *testing.T, sandbox, waivers string) {
	meta := func(namespace, name, role string) metav1.ObjectMeta {
		if role == "" {
			return metav1.ObjectMeta{Namespace: namespace, Name: name}
		}
		return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{v1alpha1.RoleLabel: role}}
	}
	pod := corev1.PodSpec{InitContainers: []corev1.Container{{Name: layout.FenceContainer, Image: "x"}}}
	for _, name := range []string{layout.EgressContainer, layout.DispatcherContainer, layout.AgentContainer} {
		pod.Containers = append(pod.Containers, corev1.Container{Name: name, Image: "x"})
	}
	for _, m := range []metav1.ObjectMeta{meta("cage", sandbox, v1alpha1.RoleSandbox), meta("cage", "monitor", ""), meta("default", sandbox, "")} {
		must(t, admin.Create(t.Context(), &corev1.Pod{ObjectMeta: m, Spec: *pod.DeepCopy()}))
	}
	for _, m := range []metav1.ObjectMeta{meta("cage", sandbox, v1alpha1.RoleWorkspace), meta("cage", "database", "")} {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: m}
		claim.Annotations = map[string]string{"kept": "x"}
		must(t, yaml.Unmarshal([]byte(`{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`), &claim.Spec))
		must(t, admin.Create(t.Context(), claim))
	}
	for _, m := range []metav1.ObjectMeta{meta("cage", waivers, v1alpha1.RoleWaivers), meta("cage", sandbox+"-01234567-session", v1alpha1.RoleSandbox)} {
		must(t, admin.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: m}))
	}
	must(t, admin.Create(t.Context(), &corev1.Secret{ObjectMeta: meta("cage", "credential", v1alpha1.RoleCredential)}))
	must(t, wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		object := &v1alpha1.AgentSandbox{ObjectMeta: meta("cage", sandbox, ""), Spec: v1alpha1.AgentSandboxSpec{Repo: "https://github.com/acme/app", Branch: "x"}}
		return admin.Create(ctx, object) == nil, nil // The CRD is served a moment after it is stored.
	}))
}

func TestTheUserRole(t *testing.T) {
	app := repo.Repo{Host: repo.GitHub, Path: "acme/app"}
	// The branch's name makes the operator's ConfigMap look like a list of exceptions.
	name, waivers := repo.ObjectName(app, "waivers-x"), waiver.ConfigMapName(app)
	populate(t, name, waivers)
	must(t, admin.Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "wide"}, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Verbs: []string{"*"}, Resources: []string{
			"pods", "pods/exec", "pods/attach", "pods/portforward", "pods/proxy", "pods/log", "pods/status", "pods/ephemeralcontainers",
			"configmaps", "persistentvolumeclaims",
		}},
		{APIGroups: []string{"cage.dev"}, Verbs: []string{"get", "create", "patch", "delete"}, Resources: []string{"*"}},
	}}))
	bind(t, "wide", generous, stranger)
	bind(t, "cage-user", user, generous, "keyholder")
	bind(t, "edit", "keyholder")
	bind(t, "system:aggregate-to-edit", "keyholder") // No controller fills in "edit" here.

	const core, sandboxes = "/api/v1/namespaces/cage/", "/apis/cage.dev/v1alpha1/namespaces/cage/agentsandboxes"
	pod, session := core+"pods/"+name, name+"-01234567-session"
	named := func(name string) string { return `{"metadata":{"name":"` + name + `"},"data":{"a":"b"}}` }
	deletion := func(path, options string) request {
		return request{"DELETE", path, `{"dryRun":["All"]` + options + `}`}
	}
	sandbox := func(metadata string) request {
		return request{"POST", sandboxes, `{"apiVersion":"cage.dev/v1alpha1","kind":"AgentSandbox","metadata":{"name":"new"` + metadata + `},
			"spec":{"repo":"https://github.com/acme/app","branch":"new"}}`}
	}
	edit := func(spec string) request { return request{"PATCH", sandboxes + "/" + name, `{"spec":` + spec + `}`} }
	mark := func(volume, metadata string) request {
		return request{"PATCH", core + "persistentvolumeclaims/" + volume, `{"metadata":{` + metadata + `}}`}
	}
	const expires = `"annotations":{"cage.dev/expires":"2030-01-01T00:00:00Z"}`
	type test struct {
		request
		// user is what the role alone gets. generous gets the same, but from the policy where RBAC refused.
		user outcome
	}
	tests := []test{
		{sandbox(""), passes},
		{edit(`{"suspended":true,"pod":{"resources":{"limits":{"cpu":2,"memory":"1.5Gi"},"requests":{"cpu":"500m"}}}}`), passes},
		{deletion(sandboxes+"/"+name, ""), passes},
		{deletion(sandboxes+"/"+name, `,"propagationPolicy":"Foreground"`), passes},
		{deletion(pod, ""), passes},
		{deletion(core+"persistentvolumeclaims/"+name, ""), passes},
		{mark(name, expires), passes},
		{mark(name, `"annotations":{"cage.dev/deleted-sandbox":"{}"}`), passes},
		{request{"GET", pod + "/log?container=egress", ""}, passes},
		{request{"POST", pod + "/portforward", ""}, passes},
		{request{"PUT", core + "configmaps/" + waivers, named(waivers)}, passes},
		{request{"POST", core + "configmaps", named(waiver.ConfigMapName(repo.Repo{Host: repo.GitHub, Path: "acme/new"}))}, passes},

		{sandbox(`,"finalizers":["example.com/keep"]`), byPolicy},
		{request{"PATCH", sandboxes + "/" + name, `{"metadata":{"finalizers":["orphan"]}}`}, byPolicy},
		{deletion(sandboxes+"/"+name, `,"propagationPolicy":"Orphan"`), byPolicy},
		{deletion(sandboxes+"/"+name, `,"orphanDependents":true`), byPolicy},
		{request{"PUT", core + "configmaps/" + session, named(session)}, byPolicy},
		{request{"POST", core + "configmaps", named(name + "-89abcdef-session")}, byPolicy},
		{request{"POST", core + "configmaps", `{"metadata":{"generateName":"waivers-"}}`}, byPolicy},
		{mark("database", expires), byPolicy},
		{mark(name, `"annotations":{"cage.dev/holder":"x"}`), byPolicy},
		{mark(name, `"annotations":{"kept":null}`), byPolicy},
		{mark(name, expires+`,"labels":{"cage.dev/role":"state"}`), byPolicy},
		{mark(name, expires+`,"finalizers":["example.com/keep"]`), byPolicy},
		{mark(name, expires+`,"ownerReferences":[{"apiVersion":"v1","kind":"Pod","name":"x","uid":"x"}]`), byPolicy},
		{request{"PATCH", core + "persistentvolumeclaims/" + name, `{"spec":{"volumeName":"another"}}`}, byPolicy},
		{deletion(core+"pods/monitor", ""), byPolicy},
		{deletion(core+"persistentvolumeclaims/database", ""), byPolicy},
		{request{"POST", core + "pods/monitor/exec?container=agent&command=x&stdout=1", ""}, byPolicy},
		{request{"POST", core + "pods/monitor/portforward", ""}, byPolicy},
		{request{"POST", "/api/v1/namespaces/default/pods/" + name + "/exec?container=agent&command=x&stdout=1", ""}, byPolicy},

		{request{"POST", core + "pods", `{"metadata":{"name":"new"},"spec":{"containers":[{"name":"agent","image":"x"}]}}`}, byRBAC},
		{request{"PATCH", pod, `{"spec":{"containers":[{"name":"egress","image":"other"}]}}`}, byRBAC},
		{request{"PATCH", pod + "/ephemeralcontainers", `{"spec":{"ephemeralContainers":[{"name":"debug","image":"x","targetContainerName":"egress"}]}}`}, byRBAC},
		{request{"PATCH", pod + "/status", `{"status":{"message":"x"}}`}, byRBAC},
		{request{"GET", pod + "/proxy/", ""}, byRBAC},
		{request{"PATCH", sandboxes + "/" + name + "/status", `{"status":{"networkMode":"Open"}}`}, byRBAC},
		{deletion(core+"configmaps/"+session, ""), byRBAC},
	}
	const fixed = "/exec?stdout=1&container=egress&command=/usr/local/bin/cage-egress&command="
	for rest, want := range map[string]outcome{"audit": passes, "serve": byPolicy, "audit&command=--state": byPolicy, "audit&tty=1&stdin=1": byPolicy} {
		tests = append(tests, test{request{"POST", pod + fixed + rest, ""}, want})
	}
	const diff = "/exec?stdout=1&container=dispatcher&command=/usr/local/bin/cage-dispatcher&command=diff"
	tests = append(tests, test{request{"POST", pod + diff, ""}, passes}, test{request{"POST", pod + diff + "&command=--report-socket", ""}, byPolicy})
	for _, method := range []string{"GET", "POST"} {
		for _, verb := range []string{"/exec?command=x&stdout=1", "/attach?stdout=1"} {
			tests = append(tests, test{request{method, pod + verb + "&container=agent", ""}, passes})
			for _, container := range []string{"egress", "dispatcher", "fence", "egress&container=agent"} {
				tests = append(tests, test{request{method, pod + verb + "&container=" + container, ""}, byPolicy})
			}
		}
	}

	// The API server takes a moment to load roles and policies.
	sidecar := request{"POST", pod + "/exec?command=x&stdout=1&container=egress", ""}
	must(t, wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		refused, _ := sidecar.as(t, user)
		admitted, _ := sidecar.as(t, "keyholder")
		return refused == byPolicy && admitted == passes, nil
	}))
	expect := func(r request, name string, want outcome) {
		t.Helper()
		if got, err := r.as(t, name); got != want {
			t.Errorf("%s %s %s by %s %s, want: %s\n%v", r.method, r.path, r.body, name, got, want, err)
		}
	}
	for _, tt := range tests {
		expect(tt.request, user, tt.user)
		expect(tt.request, generous, map[outcome]outcome{passes: passes, byPolicy: byPolicy, byRBAC: byPolicy}[tt.user])
		expect(tt.request, stranger, passes)
	}
	// For anyone else the API server finds fault with these later, so they have no control.
	for _, container := range []string{"", "&container=", "&container=debug"} {
		expect(request{"POST", pod + "/exec?command=x&stdout=1" + container, ""}, user, byPolicy)
		expect(request{"GET", pod + "/attach?stdout=1" + container, ""}, user, byPolicy)
	}
	for _, r := range []request{
		{"GET", core + "secrets/credential", ""},
		{"GET", core + "secrets", ""},
		{"POST", core + "secrets", `{"metadata":{"name":"new"}}`},
		{"PATCH", core + "secrets/credential", `{"metadata":{"labels":{"a":"b"}}}`},
		{"GET", "/api/v1/namespaces/cage-system/secrets/cage-settings", ""},
		{"PATCH", "/apis/apps/v1/namespaces/cage-system/deployments/cage-operator", `{"spec":{"replicas":0}}`},
	} {
		expect(r, user, byRBAC)
		expect(r, "keyholder", passes)
	}
}
