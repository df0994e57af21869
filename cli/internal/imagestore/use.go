package imagestore

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"cage.dev/cage/api/v1alpha1"
)

// InUse returns the images that pods and sandboxes name: a stopped sandbox has no pod, and
// needs its images when it starts again, as does a deleted one when it is restored. get reads a path of the cluster's API.
func InUse(get func(path string) ([]byte, error)) ([]string, error) {
	read := func(path string) (list objects, err error) {
		document, err := get(path)
		if err == nil {
			err = json.Unmarshal(document, &list)
		}
		if err != nil {
			err = fmt.Errorf("list the images in use: %w", err)
		}
		return list, err
	}
	pods, err := read("/api/v1/pods")
	if err != nil {
		return nil, err
	}
	// A new cluster does not know sandboxes yet.
	definitions, err := read("/apis/apiextensions.k8s.io/v1/customresourcedefinitions?fieldSelector=metadata.name=agentsandboxes." + v1alpha1.GroupVersion.Group)
	if err != nil || len(definitions.Items) == 0 {
		return pods.images(), err
	}
	sandboxes, err := read("/apis/" + v1alpha1.GroupVersion.String() + "/agentsandboxes")
	volumes, volumesErr := read("/api/v1/persistentvolumeclaims")
	for _, volume := range volumes.Items {
		var deleted object
		if json.Unmarshal([]byte(volume.Metadata.Annotations[v1alpha1.DeletedAnnotation]), &deleted) == nil {
			sandboxes.Items = append(sandboxes.Items, deleted)
		}
	}
	return append(pods.images(), sandboxes.images()...), errors.Join(err, volumesErr)
}

type container struct{ Image string }

// object is a pod, a sandbox or a volume.
type object struct {
	Metadata struct{ Annotations map[string]string }
	Spec     struct {
		Agent                                container
		InitContainers, Containers, Services []container
	}
}

type objects struct{ Items []object }

func (list objects) images() (refs []string) {
	for _, item := range list.Items {
		for _, c := range slices.Concat([]container{item.Spec.Agent}, item.Spec.InitContainers, item.Spec.Containers, item.Spec.Services) {
			if c.Image != "" {
				refs = append(refs, c.Image)
			}
		}
	}
	return refs
}
