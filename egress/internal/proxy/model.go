package proxy

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/modelapi"
	"cage.dev/cage/egress/internal/rules"
	"cage.dev/cage/egress/scan"
)

func (x *exchange) inspectModelCall(ctx context.Context, provider policy.Provider, described scan.Body) error {
	clean, err := x.readResent(ctx, provider, described)
	if err == nil && !clean {
		err = x.scanModelCall(ctx, provider, described)
	}
	switch {
	case err != nil, x.body.Size() == 0:
		return err
	case x.server.state.Load().policy.Mode == policy.Open:
		return nil
	case x.asked.Feature != modelapi.None:
		return &denial{rule: rules.ProviderFetch, detail: string(x.asked.Feature)}
	case !x.isJSON:
		return &denial{rule: rules.BadRequest, detail: fmt.Sprintf("outside Open mode a model API takes only JSON, of up to %d MiB", maxParsed>>20)}
	default:
		return nil
	}
}

// readResent reads a call that is not compressed, and reports whether it is sure to hold no secret.
func (x *exchange) readResent(ctx context.Context, provider policy.Provider, described scan.Body) (clean bool, _ error) {
	if described.ContentEncoding != "" {
		return false, nil
	}
	if !x.body.InMemory() {
		return false, x.readModelCall(ctx, provider)
	}
	done, err := x.server.turnToRead(ctx, x.body)
	if err != nil {
		return false, err
	}
	defer done()
	body := x.body.Bytes()
	x.asked, clean, err = x.state.conversations.Read(provider, body, func(known int) bool { return x.state.scanner.StillClean(ctx, body, known, described) })
	x.isJSON = err == nil
	return clean, nil
}

// scanModelCall masks the call's secrets, and reads it unless readResent has read what goes out.
func (x *exchange) scanModelCall(ctx context.Context, provider policy.Provider, described scan.Body) error {
	described.Resent = x.isJSON
	findings, err := x.server.scanHeld(ctx, x.state, x.body, described)
	switch {
	case err != nil && len(findings) > 0:
		return found("the body", findings)
	case err != nil:
		return unscannable(err)
	case len(findings) > 0:
		if err := x.mask(ctx, provider, findings); err != nil {
			return err
		}
	case described.ContentEncoding == "":
		return nil
	}
	return x.readModelCall(ctx, provider)
}

// mask replaces the body with a masked, uncompressed one. A body that cannot be masked is refused
// for its secrets. It takes one request at a time, since it holds all of the body in memory.
func (x *exchange) mask(ctx context.Context, provider policy.Provider, secrets []scan.Finding) error {
	done, err := take(ctx, x.server.maskings)
	if err != nil {
		return err
	}
	defer done()
	content, err := x.content()
	if err != nil {
		return err
	}
	document, err := io.ReadAll(content)
	if err != nil {
		return found("a body that is too large to mask", secrets)
	}
	var masked []byte
	if masked, x.masked, err = x.state.scanner.MaskJSON(provider, document); err != nil {
		return found("a body that is not JSON", secrets)
	}
	masked = modelapi.DropEditedThinking(document, masked)
	return x.replaceBody(bytes.NewReader(masked), int64(len(masked)))
}

func (x *exchange) readModelCall(ctx context.Context, provider policy.Provider) error {
	done, err := x.server.turnToRead(ctx, x.body)
	if err != nil {
		return err
	}
	defer done()
	content, err := x.content()
	if err != nil {
		return err
	}
	x.asked, err = modelapi.Read(provider, content)
	x.isJSON = err == nil
	return nil
}
