package store

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/disk"
)

// A backup is this line, and then the pieces of a copy, each as
//
//	length u32 | CRC of the piece before's CRC, the length and this piece's own CRC u32 | piece
//
// so that none can be changed, dropped or moved unnoticed. It is whole only with its tail.
const (
	backupLine     = "contrail backup 1\n"
	pieceHeaderLen = 8
	// maxPiece is above a piece that ends in the largest frame or row.
	maxPiece = 128 << 20
)

// BackupInfo describes a backup.
type BackupInfo struct {
	// Millis is when it was begun. It holds every message that was acknowledged by then.
	Millis int64 `json:"millis"`
	// LogBytes may fall short by what was not synced yet.
	LogBytes int64 `json:"logBytes"`
}

type backupHead struct {
	copyHead
	BackupInfo
	// Applied is the checkpoint of the rows.
	Applied commitlog.Mark `json:"applied"`
	// SegmentBytes is the length of the longest closed segment, or 0.
	SegmentBytes int64 `json:"segmentBytes"`
}

func chainChecksum(before uint32, piece []byte) uint32 {
	be := binary.BigEndian
	return disk.Checksum(be.AppendUint32(be.AppendUint32(be.AppendUint32(nil, before), uint32(len(piece))), disk.Checksum(piece)))
}

// Backup writes a data directory's log and state to out, as they are when it begins. It changes
// nothing, and a broker may be running there. It refuses damage.
func Backup(ctx context.Context, cfg Config, out io.Writer, meter Meter) (BackupInfo, error) {
	head := backupHead{BackupInfo: BackupInfo{Millis: time.Now().UnixMilli()}}
	img, err := openImage(&cfg)
	if err != nil {
		return BackupInfo{}, err
	}
	defer img.close()
	if img.stateErr != nil {
		return BackupInfo{}, unfitForBackup(img.stateErr)
	}
	head.copyHead, head.Applied, head.LogBytes = copyHead{img.log.Genesis(), img.log.First()}, img.progress.Applied, img.bytes()
	for starts := img.log.SegmentStarts(); len(starts) > 1; starts = starts[1:] {
		head.SegmentBytes = max(head.SegmentBytes, int64(starts[1].Position-starts[0].Position))
	}
	if _, err := io.WriteString(out, backupLine); err != nil {
		return BackupInfo{}, err
	}
	var sum uint32
	return head.BackupInfo, unfitForBackup(img.send(ctx, &head, meter, func(piece []byte, _ bool) error {
		sum = chainChecksum(sum, piece)
		_, err := out.Write(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(piece))), sum))
		if err == nil {
			_, err = out.Write(piece)
		}
		return errors.Join(err, ctx.Err())
	}))
}

func unfitForBackup(err error) error {
	if errors.Is(err, disk.ErrDamaged) {
		return fmt.Errorf("%w; no backup is made of damage: 'contrail store verify' says what it touches, and how to mend it", err)
	}
	return err
}

func (img *image) send(ctx context.Context, head *backupHead, meter Meter, sink Sink) error {
	if err := sendJSON(sink, pieceHead, head); err != nil {
		return err
	}
	piece := []byte{pieceFrames}
	flush := func() (err error) {
		if len(piece) > 1 {
			err, piece = sink(piece, true), piece[:1]
		}
		return err
	}
	end, err := img.walk(ctx, head.From, meter, func(frame *commitlog.Frame) error {
		if piece = appendEntry(piece, frame); len(piece) >= pieceBytes {
			return flush()
		}
		return nil
	}, func(b *commitlog.Break) error { return b.Err })
	if err == nil {
		err = flush()
	}
	if err != nil {
		return err
	}
	rows := img.state.DB().NewSnapshot()
	defer rows.Close()
	if err := sendRows(img.state.DB(), rows, sink); err != nil {
		return err
	}
	return sendJSON(sink, pieceTail, copyTail{end, head.Applied, img.progress.Start})
}

// BackupTo is [Backup] into a new file, which has its name only once it is whole and durable.
func BackupTo(ctx context.Context, cfg Config, path string, meter Meter) (info BackupInfo, err error) {
	fs, taken := cfg.FS, fmt.Errorf("%s exists, and a backup replaces nothing; choose another name", path)
	if found, err := fs.Stat(path); err == nil && found.IsDir() {
		return info, fmt.Errorf("%s is a directory, and a backup is one file; give a name in it, such as %s", path, fs.PathJoin(path, "contrail.backup"))
	} else if err == nil {
		return info, taken
	}
	if _, err := fs.Stat(fs.PathDir(path)); errors.Is(err, os.ErrNotExist) {
		return info, fmt.Errorf("the directory %s does not exist; create it, or choose another place", fs.PathDir(path))
	}
	partial := fmt.Sprintf("%s.%x.partial", path, NewID())
	err = disk.WriteFile(fs, partial, func(out io.Writer) (err error) {
		info, err = Backup(ctx, cfg, out, meter)
		return err
	})
	if err == nil && exists(fs, path) { // It was made while this backup ran.
		err = taken
	}
	if err == nil {
		return info, disk.Move(fs, partial, path)
	}
	_ = fs.Remove(partial) // It may never have been made, and no restore would take it.
	return info, err
}
