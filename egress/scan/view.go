package scan

import (
	"bytes"
	"io"
)

// cutUnit is more than the longest unit of any codec. The last cutUnit bytes of
// a view that was cut off may have been decoded from half a unit.
const cutUnit = 64

// view is a stretch of the input, or of something decoded from it.
type view struct {
	data []byte
	// rest is set when the stretch goes on past data. It reads from data[at] to the true end.
	rest func(at int) io.Reader
	// layers and nesting count the text encodings and the compressions removed so far.
	layers, nesting int
	scope           scope
}

// from reads from data[at] to the true end of the stretch.
func (v view) from(at int) io.Reader {
	if v.rest == nil {
		return bytes.NewReader(v.data[at:])
	}
	sure, rest := max(at, len(v.data)-cutUnit), v.rest
	return io.MultiReader(bytes.NewReader(v.data[at:sure]), &lazyReader{open: func() io.Reader { return rest(sure) }})
}

type lazyReader struct {
	open func() io.Reader
	r    io.Reader
}

func (l *lazyReader) Read(p []byte) (int, error) {
	if l.r == nil {
		l.r = l.open()
	}
	return l.r.Read(p)
}

func (v view) within(s scope) view {
	v.scope = s
	return v
}
