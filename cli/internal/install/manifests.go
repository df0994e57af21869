// Package install puts the CRD and the operator on a cluster.
package install

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	sigsyaml "sigs.k8s.io/yaml"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/config"
)

// Manifests returns the objects of config/, in order, for one instance. namespace is for its sandboxes.
func Manifests(refs images.Refs, s settings.Settings, namespace string) ([]*unstructured.Unstructured, error) {
	s.Version, s.SidecarImage, s.AgentImage, s.EngineImage = settings.Version, refs.Sidecar, refs.Agent, refs.Engine
	embedded, err := readEmbedded()
	if err != nil {
		return nil, fmt.Errorf("read the built-in manifests: %w", err)
	}
	document, err := json.Marshal(s)
	if err != nil {
		return nil, fmt.Errorf("encode settings: %w", err)
	}
	var objects []*unstructured.Unstructured
	for _, object := range embedded {
		if object.GetKind() == "Namespace" && object.GetName() == settings.SandboxNamespace {
			object.SetName(namespace)
		}
		if object.GetKind() != "Deployment" {
			objects = append(objects, object)
			continue
		}
		operator, err := configured(object, refs.Operator, s, document)
		if err != nil {
			return nil, fmt.Errorf("configure the operator: %w", err)
		}
		objects = append(objects, operator...)
	}
	return objects, nil
}

// Print writes the objects as one YAML stream.
func Print(w io.Writer, objects []*unstructured.Unstructured) error {
	for _, object := range objects {
		document, err := sigsyaml.Marshal(object)
		if err == nil {
			_, err = fmt.Fprintf(w, "---\n%s", document)
		}
		if err != nil {
			return fmt.Errorf("print %s: %w", describe(object), err)
		}
	}
	return nil
}

// configured returns the operator's Secrets, then its Deployment.
func configured(template *unstructured.Unstructured, image string, s settings.Settings, document []byte) ([]*unstructured.Unstructured, error) {
	var deployment appsv1.Deployment
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(template.Object, &deployment); err != nil {
		return nil, err
	}
	pod := &deployment.Spec.Template.Spec
	pod.Containers[0].Image = image
	if s.Architecture != "" {
		pod.NodeSelector = map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: s.Architecture}
	}
	// The operator reads its settings once, so new ones must restart it.
	metav1.SetMetaDataAnnotation(&deployment.Spec.Template.ObjectMeta, "cage.dev/settings", policy.Digest(document))
	parts := []runtime.Object{systemSecret(settings.SecretName, settings.SecretKey, document)}
	if s.PullSecret != "" {
		pull := systemSecret(pullSecretName, corev1.DockerConfigJsonKey, []byte(s.PullSecret))
		pull.Type = corev1.SecretTypeDockerConfigJson
		parts, pod.ImagePullSecrets = append(parts, pull), []corev1.LocalObjectReference{{Name: pull.Name}}
	}
	var objects []*unstructured.Unstructured
	for _, typed := range append(parts, &deployment) {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
		if err != nil {
			return nil, err
		}
		delete(fields, "status")
		objects = append(objects, &unstructured.Unstructured{Object: fields})
	}
	return objects, nil
}

func systemSecret(name, key string, value []byte) *corev1.Secret {
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: settings.SystemNamespace, Name: name},
		Data:       map[string][]byte{key: value},
	}
}

func readEmbedded() ([]*unstructured.Unstructured, error) {
	var kustomization struct {
		Resources []string `json:"resources"`
	}
	index, err := fs.ReadFile(config.Manifests, "kustomization.yaml")
	if err := errors.Join(err, yaml.Unmarshal(index, &kustomization)); err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for _, name := range kustomization.Resources {
		file, err := fs.ReadFile(config.Manifests, name)
		if err != nil {
			return nil, err
		}
		for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(file)); ; {
			object := &unstructured.Unstructured{}
			if err := decoder.Decode(object); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			if object.GetKind() != "" { // A file may start with "---".
				objects = append(objects, object)
			}
		}
	}
	return objects, nil
}
