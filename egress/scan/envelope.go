package scan

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/http/httputil"
	"strings"

	"github.com/andybalholm/brotli"
)

// envelope is what headers say about a body or one of its parts. Brotli and
// bare deflate have no magic, so this is the only way to know them.
type envelope struct {
	// codings are in the order in which they were applied.
	codings []opener
	// boundary is set if the body, once decoded, is multipart.
	boundary string
}

func parseEnvelope(contentEncoding, contentType string) (envelope, error) {
	var e envelope
	framed := false
	for name := range strings.SplitSeq(strings.ToLower(contentEncoding), ",") {
		switch strings.TrimSpace(name) {
		case "", "identity":
		case "aws-chunked":
			framed = true
		case "gzip", "x-gzip":
			e.codings = append(e.codings, openGzip)
		case "deflate":
			e.codings = append(e.codings, openDeflate)
		case "zstd":
			e.codings = append(e.codings, openZstd)
		case "br":
			e.codings = append(e.codings, openBrotli)
		default:
			return envelope{}, fmt.Errorf("%w: Content-Encoding must be gzip, deflate, zstd or br", ErrUnknownEncoding)
		}
	}
	if framed { // S3's framing is outermost, wherever the header lists it.
		e.codings = append(e.codings, openChunks)
	}
	if kind, params, err := mime.ParseMediaType(contentType); err == nil && strings.HasPrefix(kind, "multipart/") {
		e.boundary = params["boundary"]
	}
	return e, nil
}

// openDeflate takes both what the standard means by deflate, which is zlib, and the bare stream that some clients send.
func openDeflate(r *bufio.Reader, w *windows) (io.ReadCloser, error) {
	if h, _ := r.Peek(2); len(h) == 2 && h[0]&0x0f == 8 && (int(h[0])<<8|int(h[1]))%31 == 0 {
		return openZlib(r, w)
	}
	return openFlate(r, w)
}

func openBrotli(r *bufio.Reader, _ *windows) (io.ReadCloser, error) {
	return io.NopCloser(brotli.NewReader(r)), nil
}

func openChunks(r *bufio.Reader, _ *windows) (io.ReadCloser, error) {
	return io.NopCloser(httputil.NewChunkedReader(r)), nil
}

// declared searches the stream that starts at v under its outermost coding, and says where that ended.
func (s *search) declared(v view, e envelope) (found []match, end int) {
	var cause error
	found, end = s.undo(v, errorTap{v.from(0), &cause}, e, &cause)
	return enclose(found, 0, min(end, len(v.data))), end
}

// undo is unpack for a coding that was declared, so damage is an error, unless
// r itself failed and left its error in cause: the window will meet that one.
func (s *search) undo(v view, r io.Reader, e envelope, cause *error) ([]match, int) {
	last := len(e.codings) - 1
	found, used, err := s.unpack(v, r, e.codings[last], envelope{e.codings[:last], e.boundary})
	if err != nil && *cause == nil {
		s.fail(ErrMalformed)
	}
	return found, used
}

// errorTap notes the error of a reader that others wrap.
type errorTap struct {
	r   io.Reader
	err *error
}

func (t errorTap) Read(p []byte) (int, error) {
	n, err := t.r.Read(p)
	if err != nil && err != io.EOF {
		*t.err = err
	}
	return n, err
}

// parts searches the parts that start in v.data[from:to] and declare an
// encoding of their own. All other parts are in plain view.
func (s *search) parts(v view, from, to int, boundary string) (found []match) {
	delimiter := []byte("--" + boundary)
	for at := from; s.err == nil; at += len(delimiter) {
		gap := bytes.Index(v.data[at:], delimiter)
		if at += gap; gap < 0 || at >= to {
			break
		}
		after := v.data[at+len(delimiter):]
		if at > 0 && v.data[at-1] != '\n' || wrap(bytes.TrimLeft(after, " \t")) == 0 || s.expand(openCost) != nil {
			continue
		}
		var cause error
		part, err := multipart.NewReader(errorTap{v.from(at), &cause}, boundary).NextRawPart()
		if err != nil {
			if cause == nil {
				s.fail(fmt.Errorf("%w: a part's header cannot be read", ErrMalformed))
			}
			break
		}
		e, err := partEnvelope(part)
		s.fail(err)
		if len(e.codings) > 0 {
			inner, used := s.undo(v, part, e, &cause)
			found = append(found, enclose(inner, at, min(at+len(delimiter)+used, len(v.data)))...)
		} else if e.boundary != "" {
			inner, _, _ := s.unpack(v, part, func(r *bufio.Reader, _ *windows) (io.ReadCloser, error) { return io.NopCloser(r), nil }, e)
			found = append(found, enclose(inner, at, len(v.data))...)
		}
	}
	return found
}

func partEnvelope(part *multipart.Part) (envelope, error) {
	e, err := parseEnvelope(strings.Join(part.Header.Values("Content-Encoding"), ","), part.Header.Get("Content-Type"))
	if err != nil {
		return envelope{}, err
	}
	switch strings.ToLower(part.Header.Get("Content-Transfer-Encoding")) {
	case "", "7bit", "8bit", "binary":
	case "base64":
		if len(e.codings) > 0 { // Base64 alone is found without being declared.
			c := base64Codec()
			e.codings = append(e.codings, func(r *bufio.Reader, _ *windows) (io.ReadCloser, error) { return io.NopCloser(c.reader(r, 0)), nil })
		}
	case "quoted-printable":
		e.codings = append(e.codings, func(r *bufio.Reader, _ *windows) (io.ReadCloser, error) {
			return io.NopCloser(quotedprintable.NewReader(r)), nil
		})
	default:
		return envelope{}, fmt.Errorf("%w: a part has an unknown Content-Transfer-Encoding", ErrUnknownEncoding)
	}
	return e, nil
}
