//go:build linux

package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// chartColours can be told apart without red and green, on a light page or a dark one.
var chartColours = map[*peer]string{contrailPeer: "#2f6fde", apachePeer: "#e08a1e", jetStreamPeer: "#8a93a0"}

// chart draws the rates that more than one storing peer has, as SVG. Each workload has a scale
// of its own, on which its fastest peer fills the width.
func chart(peers []*peer, rows []*row) string {
	const (
		width, margin, barsAt, longestBar = 760, 16, 96, 540
		line, bar                         = 18, 13
	)
	var body strings.Builder
	y := margin
	for _, r := range inTableOrder(rows) {
		drawn := slices.DeleteFunc(slices.Clone(peers), func(p *peer) bool { return !p.stores || len(r.samples[p]) == 0 })
		if r.workload.unit != perSecond || len(drawn) < 2 {
			continue
		}
		var fastest float64
		for _, p := range drawn {
			fastest = max(fastest, r.median(p))
		}
		fmt.Fprintf(&body, `<text x="%d" y="%d" font-weight="600">%s</text>`+"\n", margin, y+bar, html.EscapeString(r.title()))
		y += line + 2
		for _, p := range drawn {
			length := max(1, int(longestBar*r.median(p)/fastest))
			fmt.Fprintf(&body, `<text x="%d" y="%d">%s</text><rect x="%d" y="%d" width="%d" height="%d" rx="2" fill="%s"/><text x="%d" y="%d">%s</text>`+"\n",
				margin, y+bar-2, p.title, barsAt, y, length, bar, chartColours[p], barsAt+length+6, y+bar-2, r.figure(p))
			y += line
		}
		y += line / 2
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="system-ui, sans-serif" font-size="13" fill="#1f2733" role="img">
<title>Messages a second, by workload and server</title>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
%s</svg>
`, width, y+margin/2, body.String())
}
