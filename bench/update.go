//go:build linux

package main

import (
	"log"
	"os"
	"slices"
	"strings"
)

// updateFile puts the run's figures into the tables of a Markdown file.
func updateFile(path string, peers []*peer, rows []*row) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	text, unplaced := update(string(page), peers, rows)
	for _, r := range unplaced {
		log.Printf("%s has no line for %q in a table whose columns were all measured", path, r.title())
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

// update rewrites each table line that begins with a row's title. The page chooses the lines and
// the columns. A line is written whole or not at all, so it never mixes two runs.
func update(page string, peers []*peer, rows []*row) (text string, unplaced []*row) {
	unplaced = slices.Clone(rows)
	lines := strings.Split(page, "\n")
	var titles []string
	for i, line := range lines {
		cells := cellsOf(line)
		if cells == nil || titles == nil {
			titles = cells
			continue
		}
		for _, r := range rows {
			offered := boundColumns
			if r.workload.bound == nil {
				offered = columns(peers)
			}
			if filled, ok := fill(r, offered, titles); ok && cells[0] == r.title() {
				lines[i] = tableLine(filled) + line[len(strings.TrimRight(line, "\r")):]
				unplaced = slices.DeleteFunc(unplaced, func(other *row) bool { return other == r })
			}
		}
	}
	return strings.Join(lines, "\n"), unplaced
}

// fill takes the titles in the order in which they are offered, since "Target" comes twice.
func fill(r *row, offered []column, titles []string) (cells []string, ok bool) {
	for _, title := range titles {
		at := slices.IndexFunc(offered, func(c column) bool { return c.title == title })
		if at < 0 {
			return nil, false
		}
		cells, offered = append(cells, offered[at].cell(r)), offered[at+1:]
	}
	return cells, true
}

// cellsOf returns nil for a line that is in no table.
func cellsOf(line string) (cells []string) {
	if inner, ok := strings.CutPrefix(strings.TrimSpace(line), "|"); ok {
		for cell := range strings.SplitSeq(strings.TrimSuffix(inner, "|"), "|") {
			cells = append(cells, strings.TrimSpace(cell))
		}
	}
	return cells
}
