package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/lookup"
)

// printer buffers a command's results. A failed write is kept, and returned by flush.
type printer struct {
	out     *bufio.Writer
	encoded bytes.Buffer
	encoder *json.Encoder
}

func newPrinter(cmd *cobra.Command) *printer {
	p := &printer{out: bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)}
	p.encoder = json.NewEncoder(&p.encoded)
	p.encoder.SetEscapeHTML(false)
	return p
}

// buffer returns an empty slice to append to and pass to write.
func (p *printer) buffer() []byte { return p.out.AvailableBuffer() }

func (p *printer) write(text []byte) { _, _ = p.out.Write(text) }

// linef writes one line that a terminal only displays.
func (p *printer) linef(format string, args ...any) {
	p.write(append(appendSafe(p.buffer(), fmt.Sprintf(format, args...)), '\n'))
}

// err returns the failure of an earlier write, and flushes nothing.
func (p *printer) err() error {
	_, err := p.out.Write(nil)
	return err
}

func (p *printer) flush() error { return p.out.Flush() }

func (p *printer) writeJSON(value any) {
	p.encoded.Reset()
	if err := p.encoder.Encode(value); err != nil {
		panic(err) // Our results are made of strings and numbers.
	}
	p.write(appendSafeJSON(p.buffer(), p.encoded.Bytes()))
}

func (p *printer) writeMessage(m *lookup.Message, asJSON bool, layout func([]byte, *lookup.Message) []byte) {
	if asJSON {
		p.writeJSON(m)
	} else {
		p.write(layout(p.buffer(), m))
	}
}

// notef writes one line for the user to standard error.
func notef(cmd *cobra.Command, format string, args ...any) {
	line := appendSafe([]byte("contrail: "), fmt.Sprintf(format, args...))
	_, _ = cmd.ErrOrStderr().Write(append(line, '\n')) // There is nowhere else to say that this failed.
}
