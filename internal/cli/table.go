package cli

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/width"

	"github.com/contrailmq/contrail/internal/lookup"
)

// table lines text up in columns, by the cells that it takes on a terminal.
type table struct {
	rows [][]string
	// right marks the columns that hold numbers.
	right map[int]bool
}

func newTable(headings ...string) *table {
	t := &table{right: make(map[int]bool)}
	if len(headings) > 0 {
		t.rows = append(t.rows, headings)
	}
	return t
}

// number is a cell that is aligned as numbers are, though it is text.
type number string

// add appends a row. An empty cell shows as a dash, so that a script can count fields.
func (t *table) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		switch v := cell.(type) {
		case string:
			row[i] = v
		case []string:
			row[i] = strings.Join(v, ",")
		case lookup.Timestamp:
			if v != 0 {
				row[i] = v.Time().Format(time.DateTime)
			}
		case float64:
			row[i], t.right[i] = fmt.Sprintf("%.1f", v), true
		default:
			row[i], t.right[i] = fmt.Sprint(v), true
		}
		if row[i] = string(appendSafe(nil, row[i])); row[i] == "" {
			row[i] = "-"
		}
	}
	t.rows = append(t.rows, row)
}

func (t *table) appendTo(dst []byte, indent string) []byte {
	widths := make(map[int]int)
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], displayWidth(cell))
		}
	}
	for _, row := range t.rows {
		line := indent
		for i, cell := range row {
			if pad := strings.Repeat(" ", widths[i]-displayWidth(cell)); t.right[i] {
				line += pad + cell + "  "
			} else {
				line += cell + pad + "  "
			}
		}
		dst = append(append(dst, strings.TrimRight(line, " ")...), '\n')
	}
	return dst
}

func displayWidth(text string) (cells int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			cells += 2
		default:
			cells++
		}
	}
	return cells
}
