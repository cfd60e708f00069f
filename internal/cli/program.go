package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"unicode"
)

// programName returns how the user can run this program again, in another terminal.
func programName() string {
	const name = "contrail"
	self, err := os.Executable()
	if err != nil {
		return name
	}
	if found, err := exec.LookPath(name); err == nil && sameFile(found, self) {
		return name
	}
	// "go run" builds into its cache, or into a directory that is gone afterwards.
	if _, err := os.Stat("cmd/contrail"); err == nil && strings.Contains(self, "go-build") {
		return "go run ./cmd/contrail"
	}
	if strings.ContainsRune(os.Args[0], filepath.Separator) {
		self = os.Args[0]
	}
	return shellWord(self)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func shellWord(word string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.,:/", r) && r != filepath.Separator
	}
	if strings.ContainsFunc(word, special) {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return word
}
