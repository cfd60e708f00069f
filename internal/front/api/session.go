package api

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/version"
)

const (
	sessionLife = 12 * time.Hour
	// maxSessions is for each account, so that none can end another's.
	maxSessions = 64
)

// sessions are kept in memory, with the keys that sign their requests. Tokens are held as digests,
// so that the time of a look-up says nothing of them.
type sessions struct {
	mu        sync.Mutex
	byToken   map[digest]session
	byAccount map[string][]digest // oldest first
}

type digest = [sha256.Size]byte

type session struct {
	keys remoting.Credentials
	ends time.Time
}

func digestOf(text string) digest { return sha256.Sum256([]byte(text)) }

func (s *sessions) begin(keys remoting.Credentials) (token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byToken == nil {
		s.byToken, s.byAccount = make(map[digest]session), make(map[string][]digest)
	}
	own := slices.DeleteFunc(s.byAccount[keys.AccessKey], func(d digest) bool { return s.byToken[d].ends.IsZero() })
	if len(own) == maxSessions {
		delete(s.byToken, own[0])
		own = own[1:]
	}
	token = rand.Text()
	s.byToken[digestOf(token)], s.byAccount[keys.AccessKey] = session{keys, time.Now().Add(sessionLife)}, append(own, digestOf(token))
	return token
}

func (s *sessions) find(token string) (keys remoting.Credentials, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.byToken[digestOf(token)]
	return found.keys, time.Now().Before(found.ends)
}

func (s *sessions) end(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byToken, digestOf(token))
}

func (c *call) cookieName() string { return fmt.Sprint("contrail-", c.cfg.Port) }

func (c *call) token() string {
	if cookie, err := c.req.Cookie(c.cookieName()); err == nil {
		return cookie.Value
	}
	return ""
}

func (c *call) setCookie(token string, seconds int) {
	http.SetCookie(c.w, &http.Cookie{
		Name: c.cookieName(), Value: token, Path: pathPrefix, MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: c.req.TLS != nil || strings.HasPrefix(c.req.Header.Get("Origin"), "https:"), // A proxy may have ended the TLS.
	})
}

// unauthorized counts a refusal that no broker gets to see.
func (c *call) unauthorized(err error) error {
	if c.cfg.Guard.Count(access.HTTP, err) {
		c.cfg.Guard.Warn(c.from, c.req.Pattern, err)
	}
	if errors.Is(err, c.cfg.Guard.Anonymous(c.from.Addr()).CheckAccount()) {
		err = errors.New("this broker has accounts; log in, or give an access key and its secret key as user name and password")
	}
	return statusError{http.StatusUnauthorized, err}
}

// identify proves the keys anew for every request, so a session ends with its account or its secret.
func (c *call) identify() error {
	c.caller = c.cfg.Guard.Anonymous(c.from.Addr())
	if keys, ok := c.sessions.find(c.token()); ok {
		err := c.prove(keys)
		if err != nil {
			c.sessions.end(c.token())
		}
		return err
	}
	if name, secret, ok := c.req.BasicAuth(); ok {
		return c.prove(remoting.Credentials{AccessKey: name, SecretKey: secret})
	}
	return c.caller.CheckAccount()
}

func (c *call) prove(keys remoting.Credentials) error {
	caller, err := c.cfg.Guard.Claim(keys.AccessKey, c.from.Addr()).Prove(func(secret string) bool {
		want, got := digestOf(secret), digestOf(keys.SecretKey)
		return subtle.ConstantTimeCompare(want[:], got[:]) == 1
	})
	if err == nil {
		err = caller.CheckAccount()
	}
	if err == nil {
		c.caller, c.keys = caller, keys
	}
	return err
}

// identity is who asks, and whom. A stranger learns only that there are accounts.
type identity struct {
	Accounts bool   `json:"accounts" doc:"A login is needed"`
	User     string `json:"user,omitempty"`
	Admin    bool   `json:"admin" doc:"The caller may do everything"`
	Broker   string `json:"broker,omitempty"`
	Version  string `json:"version,omitempty"`
	Demo     bool   `json:"demo,omitempty"`
}

func showSession(c *call, _ *none) (identity, error) {
	id := identity{Accounts: c.cfg.Guard.Enforcing(), User: c.caller.Name(), Admin: c.caller.Unrestricted()}
	if c.caller.CheckAccount() == nil {
		id.Broker, id.Version, id.Demo = c.cfg.Broker, version.String(), c.cfg.Demo
	}
	return id, nil
}

type login struct {
	AccessKey string `json:"accessKey" required:"true"`
	SecretKey string `json:"secretKey" required:"true"`
}

func logIn(c *call, in *login) (identity, error) {
	keys := remoting.Credentials{AccessKey: strings.TrimSpace(in.AccessKey), SecretKey: in.SecretKey}
	if err := c.prove(keys); err != nil {
		return identity{}, c.unauthorized(err)
	}
	if c.caller.Name() != "" {
		c.sessions.end(c.token())
		c.setCookie(c.sessions.begin(keys), int(sessionLife.Seconds()))
		c.caller.Audit("log in to the console", "", nil)
	}
	return showSession(c, nil)
}

func logOut(c *call, _ *none) (none, error) {
	c.sessions.end(c.token())
	c.setCookie("", -1)
	return none{}, nil
}
