package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func collectLines(src io.Reader, limit int) (lines []string, blank int, err error) {
	blank, err = readLines(src, limit, func(chunk []line) error {
		for _, l := range chunk {
			lines = append(lines, fmt.Sprintf("%d:%s", l.number, l.text))
		}
		return nil
	})
	return lines, blank, err
}

func TestLinesAsPeopleSaveThem(t *testing.T) {
	for name, input := range map[string]string{
		"clean":            " a\n\n订\n",
		"no final newline": " a\n\n订",
		"CRLF":             " a\r\n\r\n订\r\n",
		"spaces alone":     " a\n \t\n订\n",
		"joined files":     "\uFEFF a\n\uFEFF\n\uFEFF订\n",
		"UTF-16LE":         "\xff\xfe \x00a\x00\r\x00\n\x00\r\x00\n\x00\xa2\x8b",
		"UTF-16BE":         "\xfe\xff\x00 \x00a\x00\n\x00\n\x8b\xa2",
	} {
		lines, blank, err := collectLines(iotest.OneByteReader(strings.NewReader(input)), 3)
		if !slices.Equal(lines, []string{"1: a", "3:订"}) || blank != 1 || err != nil {
			t.Errorf("%s: got %q, %d blank, %v", name, lines, blank, err)
		}
	}
}

func TestAFailedLineIsNotSentInPart(t *testing.T) {
	broken := io.MultiReader(strings.NewReader("a\nhalf"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if lines, _, err := collectLines(broken, 10); !slices.Equal(lines, []string{"1:a"}) || !strings.Contains(fmt.Sprint(err), "line 2") {
		t.Errorf("got %q, %v", lines, err)
	}
}

func FuzzReadLines(f *testing.F) {
	f.Add("a\r\n\n\uFEFFb\n12345678\n123456789\nc")
	f.Add("a\n" + strings.Repeat("x", 100) + "\nb\n")
	f.Add("\xff\xfea\x00")
	f.Fuzz(func(t *testing.T, input string) {
		const limit = 8
		got, _, err := collectLines(iotest.HalfReader(strings.NewReader(input)), limit)
		if strings.HasPrefix(input, "\xff") || strings.HasPrefix(input, "\xfe") {
			return
		}
		var want []string
		var wantErr error
		for i, text := range strings.Split(input, "\n") {
			if text = strings.TrimPrefix(strings.TrimSuffix(text, "\r"), byteOrderMark); len(text) > limit {
				wantErr = longLineError(i + 1)
				break
			}
			if len(bytes.TrimSpace([]byte(text))) > 0 {
				want = append(want, fmt.Sprintf("%d:%s", i+1, text))
			}
		}
		if !slices.Equal(got, want) || !errors.Is(err, wantErr) {
			t.Errorf("got %q, %v; want %q, %v", got, err, want, wantErr)
		}
	})
}
