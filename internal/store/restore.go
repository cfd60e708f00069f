package store

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/state"
)

// ErrBadBackup is wrapped by every error which says that a backup is not whole.
var ErrBadBackup = errors.New("the backup cannot be used")

// backupReader reads a backup's pieces, and checks each.
type backupReader struct {
	ctx    context.Context
	in     *bufio.Reader
	meter  Meter
	head   backupHead
	offset int64
	sum    uint32
	piece  bytes.Buffer // grows with what is there, and not with what a length claims
}

func (r *backupReader) bad(problem string) error {
	return fmt.Errorf("%w: at byte %d %s; use another, or copy this one again", ErrBadBackup, r.offset, problem)
}

func openBackup(ctx context.Context, in io.Reader, meter Meter) (*backupReader, error) {
	r := &backupReader{ctx: ctx, in: bufio.NewReaderSize(in, 64<<10), meter: meter}
	line, err := r.in.Peek(len(backupLine))
	switch text := string(line); {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case text == backupLine:
	case strings.HasPrefix(backupLine, text):
		return nil, r.bad("it ends, so it is partial")
	case strings.HasSuffix(text, " 1\r"):
		return nil, fmt.Errorf("%w: its line ends were changed; copy it again, as a binary file", ErrBadBackup)
	case strings.HasPrefix(text, strings.TrimSuffix(backupLine, "1\n")):
		return nil, fmt.Errorf("%w: it has another format than this Contrail reads; run the newer release that wrote it", ErrBadBackup)
	default:
		return nil, fmt.Errorf("%w: it was not written by 'contrail store backup'; if it is compressed or encrypted, undo that first", ErrBadBackup)
	}
	_, _ = r.in.Discard(len(line)) // They are buffered.
	r.offset = int64(len(line))
	piece, err := r.next()
	if err == nil && (piece[0] != pieceHead || parseJSON(piece, &r.head) != nil) {
		err = r.bad("its head cannot be read")
	}
	return r, err
}

// next returns a piece that is not empty, and is valid until the next call.
func (r *backupReader) next() ([]byte, error) {
	var header [pieceHeaderLen]byte
	_, err := io.ReadFull(r.in, header[:])
	size := int64(binary.BigEndian.Uint32(header[:]))
	if r.piece.Reset(); err == nil && size <= maxPiece {
		_, err = io.CopyN(&r.piece, r.in, size)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, r.bad("a piece is cut short or missing, so it is partial or damaged")
	} else if err != nil {
		return nil, err
	}
	if r.sum = chainChecksum(r.sum, r.piece.Bytes()); r.piece.Len() == 0 || r.sum != binary.BigEndian.Uint32(header[4:]) {
		return nil, r.bad("a piece does not match its checksum, so it is damaged")
	}
	r.offset += pieceHeaderLen + size
	r.meter.show(r.offset, r.head.LogBytes)
	return r.piece.Bytes(), r.ctx.Err()
}

// conclude takes the last piece.
func (r *backupReader) conclude(piece []byte) (tail copyTail, err error) {
	if piece[0] != pieceTail || parseJSON(piece, &tail) != nil {
		return tail, r.bad("its tail cannot be read")
	}
	if _, err := r.in.ReadByte(); err == nil {
		return tail, r.bad("something follows its end")
	} else if !errors.Is(err, io.EOF) {
		return tail, err
	}
	return tail, nil
}

// CheckBackup reads a whole backup, and writes nothing.
func CheckBackup(ctx context.Context, in io.Reader, meter Meter) (BackupInfo, error) {
	r, err := openBackup(ctx, in, meter)
	for err == nil {
		var piece []byte
		if piece, err = r.next(); err == nil && piece[0] != pieceFrames && piece[0] != pieceRows {
			_, err = r.conclude(piece)
			return r.head.BackupInfo, err
		}
	}
	return BackupInfo{}, err
}

// Restore makes an empty directory a lone node that has a backup's messages and state. It has a
// node id and a group of its own, since Raft is unsafe with a member that has forgotten. A restore
// that fails leaves the directory empty, and one that was interrupted can be run again.
func Restore(ctx context.Context, cfg Config, in io.Reader, meter Meter) (_ BackupInfo, err error) {
	r, err := openBackup(ctx, in, meter)
	if err != nil {
		return BackupInfo{}, err
	}
	if err := refuseUsed(&cfg); err != nil {
		return BackupInfo{}, err
	}
	lock, err := lockDirectory(&cfg)
	if err != nil {
		return BackupInfo{}, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := refuseUsed(&cfg); err != nil { // A broker may have come and gone.
		return BackupInfo{}, err
	}
	if err := errors.Join(disk.SyncFile(cfg.FS, cfg.path(restoringName)), disk.SyncDir(cfg.FS, cfg.Dir)); err != nil {
		return BackupInfo{}, err
	}
	if err = undoRestore(&cfg); err == nil {
		err = r.restore(&cfg)
	}
	if errors.Is(err, errBadPiece) {
		err = r.bad("a piece cannot be read")
	}
	if err != nil && undoRestore(&cfg) != nil {
		return BackupInfo{}, err
	}
	return r.head.BackupInfo, errors.Join(err, finish(&cfg, restoringName))
}

// refuseUsed refuses a directory that has anything but what an interrupted restore left.
func refuseUsed(cfg *Config) error {
	names, err := cfg.FS.List(cfg.Dir)
	if err != nil || slices.Contains(names, restoringName) {
		return nil // Locking it says what is wrong.
	}
	if names = slices.DeleteFunc(names, func(name string) bool { return name == lockName || name == "lost+found" }); len(names) > 0 {
		return fmt.Errorf("%s is not empty (it has %q), and a restore replaces nothing; move it away, or choose another directory with --data", cfg.Dir, slices.Min(names))
	}
	return nil
}

func undoRestore(cfg *Config) (err error) {
	for _, name := range []string{formatName, formatName + ".new", logDir, stateDir} {
		err = errors.Join(err, cfg.FS.RemoveAll(cfg.path(name)))
	}
	return errors.Join(err, disk.SyncDir(cfg.FS, cfg.Dir))
}

func (r *backupReader) restore(cfg *Config) error {
	if usage, err := cfg.FS.GetDiskUsage(cfg.Dir); err == nil && int64(usage.AvailBytes) < r.head.LogBytes {
		return fmt.Errorf("the backup's log has %d MiB, and the disk of %s has %d MiB free; make room, or choose another with --data",
			r.head.LogBytes>>20, cfg.Dir, usage.AvailBytes>>20)
	}
	founding, genesis := loneFounding(), r.head.Genesis
	genesis.Group, genesis.Voters, genesis.Addrs = founding.Genesis.Group, founding.Genesis.Voters, nil
	if err := commitlog.CreateAt(cfg.FS, cfg.path(logDir), genesis, r.head.From, founding.Node); err != nil {
		return err
	}
	log, err := commitlog.Open(commitlog.Config{FS: cfg.FS, Dir: cfg.path(logDir), SegmentBytes: cmp.Or(r.head.SegmentBytes, cfg.SegmentBytes)})
	if err != nil {
		return err
	}
	if _, err = log.Recover(r.head.From); err == nil {
		err = r.fill(cfg, log)
	}
	if err = errors.Join(err, log.Abandon()); err != nil {
		return err
	}
	return writeFormat(cfg)
}

func (r *backupReader) fill(cfg *Config, log *commitlog.Log) error {
	piece, applied, err := r.restoreLog(log)
	if err != nil {
		return err
	}
	rows := kv.Config{FS: cfg.FS, Dir: cfg.path(stateDir), SyncLog: log.Sync, Fences: stateFences, Log: cfg.Log}
	if piece, err = receiveRows(rows, piece, r.next); err != nil {
		return err
	}
	tail, err := r.conclude(piece)
	if err != nil {
		return err
	}
	last := log.Last()
	if tail.End.Index != last.Index || tail.End.Position != last.Position || applied.Position != tail.Applied.Position {
		return errBadPiece
	}
	st, progress, err := state.Open(rows)
	if err != nil {
		return err
	}
	progress = completeCheckpoint(progress, log.Genesis())
	progress.Applied, progress.Roster = applied, control.Founders(log.Genesis().Voters, nil)
	// Consumers may have gone beyond the backup's end, as after a power cut.
	return cmp.Or(st.Save(progress), st.Flush(), st.Close(),
		log.SetVote(commitlog.Vote{Term: last.Term, Commit: last.Index}), log.Settle(), log.SetExposed(true))
}

// restoreLog returns the first piece that is not of the log, and the mark that the checkpoint now has.
func (r *backupReader) restoreLog(log *commitlog.Log) (piece []byte, applied commitlog.Mark, err error) {
	applied = r.head.From
	for synced := applied.Position; ; {
		if piece, err = r.next(); err != nil || piece[0] != pieceFrames {
			return piece, applied, err
		}
		frames, err := appendDisbanded(log, piece)
		if end := log.Last().Position; err == nil && end-synced >= resumeBytes {
			synced, err = end, log.Sync()
		}
		if err != nil {
			return nil, applied, err
		}
		if i := slices.IndexFunc(frames, func(f commitlog.Frame) bool { return f.Index == r.head.Applied.Index }); i >= 0 {
			applied = frames[i].End
		}
	}
}

// appendDisbanded appends a piece without the old group's changes of members, which would be
// carried out again if the state were ever rebuilt.
func appendDisbanded(log *commitlog.Log, piece []byte) ([]commitlog.Frame, error) {
	at := log.Last()
	entries, err := parseFrames(piece, at.Index)
	if err != nil {
		return nil, err
	}
	isChange := func(e commitlog.Entry) bool { return pb.EntryType(e.Type) == pb.EntryConfChange }
	if slices.ContainsFunc(entries, isChange) {
		for i, e := range entries {
			frame := commitlog.NewFrame(at, e)
			if at = frame.End; isChange(e) {
				if entries[i].Data, err = batch.Blank(&frame); err != nil {
					return nil, errBadPiece
				}
				entries[i].Type = uint8(pb.EntryNormal)
			}
		}
	}
	return log.Append(entries)
}
