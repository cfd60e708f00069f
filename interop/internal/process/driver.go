package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

const commandPatience = 2 * time.Minute

// A Driver is a child that runs a client library. Commands and replies are
// JSON, one a line, matched by id. A line that decodes to an Event other than
// zero is no reply, and carries the id of the command that started its client.
// It is safe for concurrent use.
type Driver[Event comparable] struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{} // closed when its output ends

	input struct {
		sync.Mutex
		io.WriteCloser
	}
	mu struct {
		sync.Mutex
		commands []command[Event] // by id
	}
}

type command[Event any] struct {
	reply  chan reply
	listen func(Event)
}

type reply struct {
	ID     int             `json:"id"`
	Result json.RawMessage `json:"result"`
	Error  string          `json:"error"`
}

// StartDriver runs cmd with its standard error in the file logPath.
func StartDriver[Event comparable](cmd *exec.Cmd, logPath string) (*Driver[Event], error) {
	d := &Driver[Event]{cmd: cmd, log: logPath, done: make(chan struct{})}
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // only the child writes, through its own copy
	cmd.Stderr = log
	DieWithParent(cmd)
	if d.input.WriteCloser, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go d.dispatch(json.NewDecoder(output))
	return d, nil
}

func (d *Driver[Event]) dispatch(output *json.Decoder) {
	defer close(d.done)
	for {
		var (
			line        json.RawMessage
			r           reply
			event, none Event
		)
		if output.Decode(&line) != nil || json.Unmarshal(line, &r) != nil || json.Unmarshal(line, &event) != nil {
			return
		}
		d.mu.Lock()
		c := d.mu.commands[r.ID]
		d.mu.Unlock()
		if event == none {
			c.reply <- r
		} else if c.listen != nil {
			c.listen(event)
		}
	}
}

// Call runs a command. The result may be nil, and so may listen, which gets the
// events of a client that the command starts, and must not block.
func (d *Driver[Event]) Call(op string, args, result any, listen func(Event)) error {
	c := command[Event]{make(chan reply, 1), listen}
	d.mu.Lock()
	id := len(d.mu.commands)
	d.mu.commands = append(d.mu.commands, c)
	d.mu.Unlock()

	d.input.Lock()
	err := json.NewEncoder(d.input.WriteCloser).Encode(map[string]any{"id": id, "op": op, "args": args})
	d.input.Unlock()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", op, err, Tail(d.log))
	}
	select {
	case r := <-c.reply:
		if r.Error != "" {
			return fmt.Errorf("%s: %s", op, r.Error)
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(r.Result, result)
	case <-d.done:
		return fmt.Errorf("%s: the driver ended:\n%s", op, Tail(d.log))
	case <-time.After(commandPatience):
		return fmt.Errorf("%s: the driver gave no answer in %v", op, commandPatience)
	}
}

// Close ends the driver's input, at which it halts.
func (d *Driver[Event]) Close() error {
	err := d.input.Close()
	<-d.done
	return errors.Join(err, d.cmd.Wait())
}
