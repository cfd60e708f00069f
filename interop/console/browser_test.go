// Package console drives the console in headless Chromium, against the contrail binary.
package console

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/contrailmq/contrail/interop/apache"
	"github.com/contrailmq/contrail/interop/internal/process"
	"github.com/contrailmq/contrail/interop/internal/target"
)

// patience only bounds a test that would otherwise hang.
const patience = time.Minute

var (
	screenshots = flag.String("screenshots", "", "write a picture of every page into this `directory`")
	contrail    target.Contrail
	browser     context.Context // nil if there is none
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	chromium := os.Getenv("CHROMIUM")
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if chromium == "" {
			chromium, _ = exec.LookPath(name)
		}
	}
	if chromium != "" {
		dir, err := os.MkdirTemp("", "contrail-console-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if contrail, err = target.BuildContrail(context.Background(), "../..", dir); err != nil {
			return err
		}
		allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
			chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(patience))...)
		defer stop()
		browser, stop = chromedp.NewContext(allocator)
		defer stop()
		if err := chromedp.Do(browser); err != nil {
			return err
		}
	}
	m.Run()
	return nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// node is a server, which must end in good order.
type node struct {
	*process.Process
	offset int
	// temp is its directory for temporary files.
	temp string
}

// newNodes begins a test, and finds ports for its servers.
func newNodes(t *testing.T, count int) (nodes []*node) {
	if browser == nil && os.Getenv("CI") == "" {
		t.Skip("Chromium is not installed; set CHROMIUM if it is not on the PATH")
	} else if browser == nil {
		t.Fatal("Chromium is not installed")
	}
	t.Parallel()
	for range count {
		offset, err := apache.FreePortOffset()
		check(t, err)
		nodes = append(nodes, &node{offset: offset, temp: t.TempDir()})
	}
	return nodes
}

func (n *node) addr(port int) string { return fmt.Sprint("127.0.0.1:", port+n.offset) }

func (n *node) start(t *testing.T, env []string, args ...string) (err error) {
	cmd := exec.Command(contrail.Binary, append([]string{"serve", "--port-offset", strconv.Itoa(n.offset), "--set", "diskSpaceWarningLevelRatio=100"}, args...)...)
	cmd.Dir, cmd.Env = t.TempDir(), append([]string{"TMPDIR=" + n.temp}, env...)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if n.Process, err = process.Start(ctx, cmd, filepath.Join(cmd.Dir, "out"), regexp.MustCompile(`(?m)^Try:`)); err == nil {
		t.Cleanup(func() {
			if err := n.Stop(); err != nil || n.ExitCode() != 0 {
				t.Errorf("the server ended with %d (%v):\n%s", n.ExitCode(), err, process.Tail(filepath.Join(cmd.Dir, "out")))
			}
		})
	}
	return err
}

// tab is a visitor to a server.
type tab struct {
	t      *testing.T
	ctx    context.Context
	server *node
}

// visit starts a server of the test's own.
func visit(t *testing.T, env []string, args ...string) *tab {
	n := newNodes(t, 1)[0]
	check(t, n.start(t, env, args...))
	return newTab(t, n)
}

// newTab fails the test if any script throws, or breaks the content security policy.
func newTab(t *testing.T, server *node) *tab {
	var mu sync.Mutex
	var troubles []string
	ctx, closeTab := chromedp.NewContext(browser, chromedp.WithNewBrowserContext(), chromedp.WithNewWindow(true), chromedp.WithListener(func(event any) {
		mu.Lock()
		defer mu.Unlock()
		if e, ok := event.(*runtime.EventExceptionThrown); ok {
			text, _ := json.Marshal(e.ExceptionDetails)
			troubles = append(troubles, string(text))
		} else if e, ok := event.(*log.EventEntryAdded); ok && e.Entry.Source == "security" {
			troubles = append(troubles, e.Entry.Text)
		}
	}))
	t.Cleanup(func() {
		closeTab()
		mu.Lock()
		defer mu.Unlock()
		if len(troubles) > 0 {
			t.Errorf("the page had %q", troubles)
		}
	})
	b := &tab{t, ctx, server}
	b.resize(1360, 860)
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	check(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *tab) resize(width, height int64) { b.do(chromedp.EmulateViewport(width, height)) }
func (b *tab) open(path string)           { b.do(chromedp.Navigate("http://" + b.server.addr(8080) + path)) }

// await returns the first value of a script that is not empty. In it, a and b are the arguments, and
// all finds elements in the open dialog, or else in the page.
func (b *tab) await(script string, args ...string) string {
	b.t.Helper()
	values, _ := json.Marshal(append(args, ""))
	call := fmt.Sprintf(`(([a, b], all) => String((%s) || ''))(%s, s => [...(document.querySelector('dialog') ?? document).querySelectorAll(s)])`, script, values)
	for deadline := time.Now().Add(patience); ; time.Sleep(25 * time.Millisecond) {
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](call)) // It fails while a page loads.
		if got != "" {
			return got
		}
		if time.Now().After(deadline) {
			page, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`location.href + '\n' + document.body.innerText`))
			b.t.Fatalf("waited in vain for %s with %q (%v) on %s", script, args, err, page)
		}
	}
}

// see waits for an element with some text in it.
func (b *tab) see(selector, text string) {
	b.t.Helper()
	b.await(`all(a).some(e => e.textContent.includes(b))`, selector, text)
}

// dismiss closes a dialog, and waits until it has gone.
func (b *tab) dismiss() {
	b.t.Helper()
	b.press(kb.Escape)
	b.settle()
}

func (b *tab) settle() {
	b.t.Helper()
	b.await(`document.querySelector('h1') && !document.querySelector('dialog, [aria-busy]')`)
}

// inspect checks a page as it stands, wide and light, and then narrow and dark.
func (b *tab) inspect(name string) {
	b.t.Helper()
	b.await(`document.querySelector('h1') && !document.querySelector('[aria-busy]')`)
	for _, look := range []struct {
		name  string
		width int64
	}{{"dark", 390}, {"light", 1360}} {
		b.resize(look.width, 860)
		b.await(`document.documentElement.dataset.theme = a`, look.name)
		faults := b.await(`[
			document.documentElement.scrollWidth > innerWidth && 'is wider than the window',
			document.querySelector('.notice.bad')?.textContent,
			/undefined|NaN|\[object|\{\d\}/.exec(document.body.innerText)?.[0],
			all('input:not([type=hidden]), select, textarea').find(e => !e.labels.length && !e.ariaLabel)?.outerHTML,
			document.documentElement.lang !== 'en' && all('.sentence').map(e => e.textContent).find(text => /\b(the|is|of|has|to|at)\b/.test(text)),
			all('a, button').find(e => !e.textContent && !e.ariaLabel)?.outerHTML,
		].filter(Boolean).join('; ') || 'none'`)
		if faults != "none" {
			b.t.Errorf("%s, %s: %s", name, look.name, faults)
		}
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			check(b.t, err)
			check(b.t, os.WriteFile(filepath.Join(*screenshots, b.await(`document.documentElement.lang`)+"-"+name+"-"+look.name+".png"), picture, 0o644))
		}
	}
}

// inBothLanguages ends in English.
func (b *tab) inBothLanguages(look func()) {
	for _, next := range [][2]string{{"中文", "zh-CN"}, {"English", "en"}} {
		b.click("#language", next[0])
		b.await(`document.documentElement.lang === a && document.querySelector('h1')`, next[1])
		look()
	}
}
