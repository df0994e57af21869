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

func (x *exchange) inspectModelCall(ctx context.Context, provider policy.Provider, findings []scan.Finding) error {
	if len(findings) > 0 {
		if err := x.mask(ctx, provider, findings); err != nil {
			return err
		}
	}
	if x.body.Size() == 0 {
		return nil
	}
	if len(findings) > 0 || !x.isJSON {
		if err := x.readModelCall(ctx, provider); err != nil {
			return err
		}
	}
	switch {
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
	if x.body.InMemory() && len(x.in.Header["Content-Encoding"]) == 0 {
		x.asked, err = x.server.conversations.Read(provider, x.body.Bytes())
		x.isJSON = err == nil
		return nil
	}
	content, err := x.content()
	if err != nil {
		return err
	}
	x.asked, err = modelapi.Read(provider, content)
	x.isJSON = err == nil
	return nil
}
