package api_test

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// FuzzRequests gives every operation of a running broker some name, query and body. Whatever they
// are, it answers in JSON, and takes no fault of the request for its own.
func FuzzRequests(f *testing.F) {
	cfg := guarded
	cfg.Log = slog.New(slog.DiscardHandler)
	root := start(f, cfg).as(cfg.AdminKey, string(cfg.AdminSecret))
	root.post("/topics/topic/messages", `{"body":"x","keys":["k"]}`).has()
	root.post("/groups", `{"group":"topic"}`).has()
	var operations []string
	root.eachOperation(func(method, path string, _ bool) {
		if !strings.HasSuffix(path, "/tail") { // It never ends.
			operations = append(operations, method+" "+path)
		}
	})
	slices.Sort(operations)
	for i := range operations {
		f.Add(uint8(i), "topic", "term=k&topic=topic&limit=1", `{"term":"k","topic":"topic","group":"topic"}`)
		f.Add(uint8(i), "%DLQ%\x00", "topic=+&cursor=1.1.&since=1e99h", `{"all":true,"topic":"\ud800"}`)
		f.Add(uint8(i), "a b", "", `null`)
	}
	f.Fuzz(func(t *testing.T, index uint8, name, query, body string) {
		// An empty or dotted segment makes another path, and the caller must keep its keys.
		if strings.Trim(name, "./") == "" || strings.TrimSpace(name) == cfg.AdminKey {
			t.Skip()
		}
		method, path, _ := strings.Cut(operations[int(index)%len(operations)], " ")
		segments := strings.Split(path, "/")
		if len(segments) > 4 && slices.Contains([]string{"topic", "group", "name"}, segments[4]) {
			segments[4] = url.PathEscape(name)
		}
		if path = strings.Join(segments, "/"); method == http.MethodGet {
			path, body = path+"?"+strings.NewReplacer("%3D", "=", "%26", "&", "%25", "%", "%2B", "+").Replace(url.QueryEscape(query)), ""
		}
		if len(path) > 16<<10 {
			t.Skip()
		}
		u := root
		u.t = t
		a := u.do(method, path, body)
		if a.status >= http.StatusInternalServerError || a.status >= http.StatusBadRequest && a.at("error") == "" {
			t.Errorf("%s: %d %s", a.to, a.status, a.text)
		}
		for line := range bytes.Lines(a.text) {
			if !json.Valid(line) {
				t.Errorf("%s: %q is not JSON", a.to, line)
			}
		}
	})
}
