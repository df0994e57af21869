//go:build !linux

package local

import (
	"context"

	"cage.dev/cage/cli/internal/imagestore"
)

func (Node) Check() error { return ErrNotLinux }

func (Node) Up(context.Context, Options) error { return ErrNotLinux }

func (Node) Down(context.Context) error { return ErrNotLinux }

func (Node) Destroy(context.Context) error { return ErrNotLinux }

func (Node) StoredImages(context.Context) ([]string, error) { return nil, ErrNotLinux }

func (Node) ChangeImages(context.Context, imagestore.Request, func(string)) error { return ErrNotLinux }

func Serve(context.Context, []string) error { return ErrNotLinux }
