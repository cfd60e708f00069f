package loadgen

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// successPrefix begins the header of a success from both brokers. Decoding the rest would cost
// more than making the request did.
const successPrefix = `{"code":0,`

// ackReader counts the responses to sends, and decodes only those that lack [successPrefix].
type ackReader struct {
	buf  []byte
	held int // bytes of an unfinished frame, at the start of buf
	// sample, if set, is given the frame of each success.
	sample func(frame []byte) error
}

func newAckReader(window int) *ackReader {
	const roomPerResponse, roomForRemark = 512, 16 << 10
	return &ackReader{buf: make([]byte, window*roomPerResponse+roomForRemark)}
}

// read takes what one read of src brings, which may be no whole response.
func (r *ackReader) read(src io.Reader) (acknowledged int, refusals []*remoting.Command, err error) {
	n, err := src.Read(r.buf[r.held:])
	if n == 0 {
		return 0, nil, err
	}
	rest := r.buf[:r.held+n]
	for len(rest) >= framePrefix {
		size := int64(binary.BigEndian.Uint32(rest)) + 4
		if size < framePrefix || size > int64(len(r.buf)) {
			return 0, nil, fmt.Errorf("%w: the answer to a send claims %d bytes", remoting.ErrMalformed, size)
		}
		if size > int64(len(rest)) {
			break
		}
		frame := rest[:size]
		rest = rest[size:]
		if !bytes.HasPrefix(frame[framePrefix:], []byte(successPrefix)) {
			resp := new(remoting.Command)
			switch err := remoting.NewReader(bytes.NewReader(frame)).Read(resp); {
			case err != nil:
				return 0, nil, err
			case !resp.IsResponse():
				continue
			case resp.Code != protocol.Success:
				refusals = append(refusals, resp)
				continue
			}
		}
		acknowledged++
		if r.sample != nil {
			if err := r.sample(frame); err != nil {
				return 0, nil, err
			}
		}
	}
	r.held = copy(r.buf, rest)
	return acknowledged, refusals, nil
}
