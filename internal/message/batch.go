package message

import (
	"encoding/binary"
	"errors"
)

// BatchEntry is one message in the body of a batch send:
//
//	size i32 | 0 i32 | 0 i32 | flag i32 | body length i32, body | properties length i16, properties
type BatchEntry struct {
	Flag       int32
	Body       []byte
	Properties Properties
}

const batchEntryOverhead = 22

var errBatchEntry = errors.New("its lengths do not add up")

// AppendTo appends the entry to a batch's body.
func (e BatchEntry) AppendTo(dst []byte) []byte {
	be := binary.BigEndian
	dst = be.AppendUint32(dst, uint32(batchEntryOverhead+len(e.Body)+len(e.Properties)))
	dst = be.AppendUint32(be.AppendUint64(dst, 0), uint32(e.Flag))
	dst = append(be.AppendUint32(dst, uint32(len(e.Body))), e.Body...)
	return append(be.AppendUint16(dst, uint16(len(e.Properties))), e.Properties...)
}

// CutBatchEntry splits the first entry off a batch's body. As in Apache's broker, the inner
// lengths count and the entry's own size is not read.
func CutBatchEntry(batch []byte) (e BatchEntry, rest []byte, err error) {
	if len(batch) < batchEntryOverhead {
		return e, nil, errBatchEntry
	}
	bodyEnd := 20 + int64(binary.BigEndian.Uint32(batch[16:]))
	if bodyEnd+2 > int64(len(batch)) {
		return e, nil, errBatchEntry
	}
	end := bodyEnd + 2 + int64(binary.BigEndian.Uint16(batch[bodyEnd:]))
	if end > int64(len(batch)) {
		return e, nil, errBatchEntry
	}
	// Capacities are cut so that adding a property cannot overwrite the next entry.
	e = BatchEntry{int32(binary.BigEndian.Uint32(batch[12:])), batch[20:bodyEnd:bodyEnd], batch[bodyEnd+2 : end : end]}
	return e, batch[end:], nil
}
