package classic

import "github.com/contrailmq/contrail/internal/remoting"

// keptBuffer is the largest buffer that is used again.
const keptBuffer = 1 << 20

// recordBuffer is room for a reply whose body is stored records.
type recordBuffer struct {
	records, header []byte
	frame           remoting.FrameWriter
}

func (f *Front) takeBuffer() *recordBuffer {
	if b, ok := f.buffers.Get().(*recordBuffer); ok {
		return b
	}
	return new(recordBuffer)
}

func (f *Front) giveBack(b *recordBuffer) {
	if cap(b.records) <= keptBuffer {
		b.records = b.records[:0]
		f.buffers.Put(b)
	}
}

// number is a header field.
type number struct {
	name  string
	value int64
}

// replyWithRecords sends the records from where they are, and allocates nothing.
func (s *session) replyWithRecords(req *remoting.Header, code remoting.Code, remark string, b *recordBuffer, fields ...number) {
	if req.IsOneWay() {
		return
	}
	header, w := req.Response(code, remark), &b.frame
	*w = remoting.BeginFrame(b.header[:0], &header)
	for _, f := range fields {
		w.Int(f.name, f.value)
	}
	b.header = w.EndBefore(w.EndHeader(), len(b.records))
	s.conn.Write(b.header, b.records)
}
