package cli

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
)

// byteBar shows how far a command is through a number of bytes. Like [statusLine], it draws only on
// a terminal, and only once the command has run for a while. It is not safe for concurrent use.
type byteBar struct {
	out   io.Writer // nil unless it is a terminal
	from  time.Time
	label string
	bar   *progressbar.ProgressBar
}

// newByteBar returns a bar on standard error. The caller clears it before printing anything.
func newByteBar(cmd *cobra.Command, label string) *byteBar {
	line := newStatusLine(cmd.ErrOrStderr())
	return &byteBar{out: line.out, from: line.from, label: label}
}

// show may be called often, and total may change between calls.
func (b *byteBar) show(done, total int64) {
	if b.out == nil || total <= 0 {
		return
	}
	if b.bar == nil {
		b.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(lateWriter{b.out, b.from}), progressbar.OptionSetDescription(b.label),
			progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(12), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	} else if b.bar.GetMax64() != total {
		b.bar.ChangeMax64(total)
	}
	_ = b.bar.Set64(min(done, total)) // The work goes on without a terminal.
}

// clear erases the bar. A later show begins a new one.
func (b *byteBar) clear() {
	if b.bar != nil {
		_ = b.bar.Clear()
		b.bar = nil
	}
}

// lateWriter drops what comes before its time. The bar runs unseen from the start, since it would
// take the bytes that were done before it began for the work of an instant.
type lateWriter struct {
	out  io.Writer
	from time.Time
}

func (w lateWriter) Write(p []byte) (int, error) {
	if time.Now().Before(w.from) {
		return len(p), nil
	}
	return w.out.Write(p)
}
