package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"net"
	"time"
)

// The requests of POP, whose codes are too wide for a [Frame].
const (
	Pop    = 200050
	PopAck = 200051
)

// CallPop is [Call] for those.
func CallPop(addr string, code int32, fields Fields) (_ *Frame, err error) {
	const patience = time.Minute
	header, err := json.Marshal(map[string]any{"code": code, "language": "JAVA", "version": version550, "extFields": fields})
	if err != nil {
		return nil, err
	}
	conn, err := net.DialTimeout("tcp", addr, patience)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	request := Frame{header: append(binary.BigEndian.AppendUint32(nil, uint32(len(header))), header...)}
	if err := errors.Join(conn.SetDeadline(time.Now().Add(patience)), request.writeTo(conn)); err != nil {
		return nil, err
	}
	return readFrame(conn)
}
