// Package console serves the console's files. The pages are drawn in the browser, from the JSON API,
// by the modules in assets as they are: there is no build step.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/front/api"
	"github.com/contrailmq/contrail/internal/front/web"
)

// policy lets nothing run or load but these files, and no text become markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed assets
var assets embed.FS

// sections are the first segments of the pages' paths.
var sections = []string{"", "search", "messages", "topics", "groups", "dead-letters", "timers", "transactions", "accounts"}

// mediaTypes are not left to the system, whose table may be wrong.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// New returns how to make the console of a server, with its API. demo points to the demo's shop.
func New(demo bool) func(web.Backend) http.Handler {
	return func(b web.Backend) http.Handler {
		return api.New(api.Config{Backend: b, Demo: demo}, http.HandlerFunc(serve))
	}
}

// serve answers with a file, or with the one page that draws all others.
func serve(w http.ResponseWriter, req *http.Request) {
	name := strings.TrimPrefix(req.URL.Path, "/")
	if section, _, _ := strings.Cut(name, "/"); slices.Contains(sections, section) {
		name = "assets/index.html"
	}
	file, err := assets.ReadFile(name)
	header := w.Header()
	switch {
	case err != nil:
		http.Error(w, "there is no such page; the console is at /", http.StatusNotFound)
	case req.Method != http.MethodGet && req.Method != http.MethodHead:
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "pages are only read; the API is under /api/v1", http.StatusMethodNotAllowed)
	default:
		header.Set("Content-Security-Policy", policy)
		header.Set("Content-Type", mediaTypes[path.Ext(name)])
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(file)))
		http.ServeContent(w, req, name, time.Time{}, bytes.NewReader(file))
	}
}
