package config

import (
	"slices"
	"strings"
)

func nearest(table []key, name string) string {
	const longerThanAnyKey = 64
	name = strings.ToLower(name[:min(len(name), longerThanAnyKey)])
	return slices.MinFunc(table, func(a, b key) int {
		return editDistance(name, strings.ToLower(a.name)) - editDistance(name, strings.ToLower(b.name))
	}).name
}

// editDistance counts the bytes to insert, delete or replace to turn a into b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
