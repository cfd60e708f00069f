package config

import (
	"crypto/tls"
	"errors"

	"github.com/contrailmq/contrail/internal/secure"
)

// checkTLS returns the ways in which settings that are each valid promise more than they do together.
func (s *Settings) checkTLS() (problems []error) {
	t := &s.TLS
	for _, c := range []struct {
		wrong bool
		fix   string
	}{
		{(t.Cert == "") != (t.Key == ""), "set both tls.server.certPath and tls.server.keyPath, or neither"},
		{(s.DialFiles.Cert == "") != (s.DialFiles.Key == ""), "set both tls.client.certPath and tls.client.keyPath, or neither"},
		{t.Cert == "" && !s.selfSigned && t.Mode != secure.Disabled, "tls.test.mode.enable is false, so set tls.server.certPath and tls.server.keyPath"},
		{t.ClientAuth != tls.NoClientCert && t.Trust == "", "tls.server.need.client.auth needs the authorities in tls.server.trustCertPath"},
		{t.ClientAuth == tls.RequireAndVerifyClientCert && t.Mode != secure.Enforcing,
			"tls.server.need.client.auth=require would not hold for plain text; set tls.server.mode=enforcing"},
		{t.ClientAuth == tls.NoClientCert && t.Trust != "", "tls.server.trustCertPath checks nobody unless tls.server.need.client.auth is optional or require"},
		{s.DialFiles != secure.Files{} && !s.DialTLS, "the tls.client files are not used unless tls.enable is true"},
	} {
		if c.wrong {
			problems = append(problems, errors.New(c.fix))
		}
	}
	return problems
}

func tlsMode(field *secure.Mode) setter {
	return oneOf(field, "permissive, enforcing or disabled",
		map[string]secure.Mode{"permissive": secure.Permissive, "enforcing": secure.Enforcing, "disabled": secure.Disabled})
}

func clientAuth(field *tls.ClientAuthType) setter {
	return oneOf(field, "none, optional or require",
		map[string]tls.ClientAuthType{"none": tls.NoClientCert, "optional": tls.VerifyClientCertIfGiven, "require": tls.RequireAndVerifyClientCert})
}

func tlsVersions(cfg *secure.Config) setter {
	return func(value string) error {
		const words = "TLSv1.2, TLSv1.3 or both"
		cfg.MinVersion, cfg.MaxVersion = tls.VersionTLS13, 0
		for _, item := range splitList(value) {
			var version uint16
			if err := oneOf(&version, words, map[string]uint16{"tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13})(item); err != nil {
				return err
			}
			cfg.MinVersion, cfg.MaxVersion = min(cfg.MinVersion, version), max(cfg.MaxVersion, version)
		}
		if cfg.MaxVersion == 0 {
			return errors.New("use " + words)
		}
		return nil
	}
}
