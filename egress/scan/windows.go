package scan

import (
	"bufio"
	"io"
	"strings"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
)

// windows keeps a scan's idle decoders. A stream of ten bytes can
// ask for a window of megabytes, and many such would outrun the garbage collector.
type windows struct {
	max         uint32
	flate, zlib []resettable
	gzip        []*gzip.Reader
	zstd        []*zstd.Decoder
	xz          []*xz.Reader
}

type resettable interface {
	io.Reader
	flate.Resetter
}

// borrowed goes back to its list when it is closed.
type borrowed[T io.Reader] struct {
	decoder T
	idle    *[]T
}

func borrow[T io.Reader](idle *[]T, create func() (T, error)) (b borrowed[T], err error) {
	b.idle = idle
	if last := len(*idle) - 1; last >= 0 {
		b.decoder, *idle = (*idle)[last], (*idle)[:last]
	} else {
		b.decoder, err = create()
	}
	return b, err
}

func (b borrowed[T]) Read(p []byte) (int, error) { return b.decoder.Read(p) }

func (b borrowed[T]) Close() error {
	*b.idle = append(*b.idle, b.decoder)
	return nil
}

func openFlate(r *bufio.Reader, w *windows) (io.ReadCloser, error) {
	b, _ := borrow(&w.flate, func() (resettable, error) { return flate.NewReader(r).(resettable), nil })
	return b, b.decoder.Reset(r, nil)
}

func openZlib(r *bufio.Reader, w *windows) (io.ReadCloser, error) {
	b, _ := borrow(&w.zlib, func() (resettable, error) {
		z, err := zlib.NewReader(strings.NewReader("\x78\x9c")) // It reads no more than that header.
		return z.(resettable), err
	})
	return b, b.decoder.Reset(r, nil)
}

func openGzip(r *bufio.Reader, w *windows) (io.ReadCloser, error) {
	b, _ := borrow(&w.gzip, func() (*gzip.Reader, error) { return new(gzip.Reader), nil })
	return gzipMembers{b, r}, b.decoder.Reset(r)
}

func openZstd(r *bufio.Reader, w *windows) (io.ReadCloser, error) {
	b, err := borrow(&w.zstd, func() (*zstd.Decoder, error) { // Without concurrency it needs no Close.
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(uint64(w.max)))
	})
	if err != nil {
		return nil, err
	}
	return b, b.decoder.Reset(r)
}

func openXZ(r *bufio.Reader, w *windows) (io.ReadCloser, error) {
	b, err := borrow(&w.xz, func() (*xz.Reader, error) { return xz.NewReader(nil, w.max) })
	if err != nil {
		return nil, err
	}
	err = b.decoder.Reset(r)
	b.decoder.Multistream(false) // The next stream is found by its own magic.
	return b, err
}
