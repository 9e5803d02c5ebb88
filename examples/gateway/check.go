package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/biplane/biplane/filexfer/clamd"
	"github.com/biplane/biplane/middleware"
	"github.com/biplane/biplane/middleware/auth"
	"github.com/biplane/biplane/ratelimit"
	"github.com/biplane/biplane/transport"
)

// check tidies the flags and returns all that is wrong with them, each fault under
// its flag's name. It runs before anything is created or opened.
func (c *config) check() error {
	for _, text := range []*string{
		&c.DataAddr, &c.ManagementAddr, &c.LogFormat, &c.NATSURL, &c.NATSAddr, &c.NATSToken, &c.StorageURL, &c.RealtimeURL,
		&c.ConsoleJWKSURL, &c.ConsoleIssuer, &c.ConsoleAudience, &c.UserJWKSURL, &c.UserIssuer, &c.UserAudience,
		&c.PublicURL, &c.ClamdAddr,
	} {
		*text = strings.TrimSpace(*text)
	}
	c.LogFormat = strings.ToLower(c.LogFormat)
	_, badOrigins := middleware.CORS(middleware.CORSConfig{Origins: c.ConsoleOrigins, Strict: true})
	_, badProxies := c.proxies()

	return errors.Join(
		blame("--data-addr", c.checkAddr(c.DataAddr)),
		blame("--management-addr", c.checkAddr(c.ManagementAddr)),
		blame("--state-dir", unless(c.StateDir != "", "must name a folder")),
		blame("--log-format", unless(c.LogFormat == "text" || c.LogFormat == "json", "must be text or json")),
		c.checkNATS(),
		blame("--storage-url", checkUpstream(c.StorageURL)),
		blame("--realtime-url", checkUpstream(c.RealtimeURL)),
		blame("--console-origins", badOrigins),
		checkSigning("console", c.ConsoleJWTSecret, c.ConsoleJWKSURL),
		checkSigning("user", c.UserJWTSecret, c.UserJWKSURL),
		blame("--console-audience", unless(c.ConsoleAudience != "", "must not be empty: it keeps users' tokens out")),
		blame("--user-audience", unless(c.UserAudience == "" || c.UserAudience != c.ConsoleAudience,
			"must differ from --console-audience, or one token would open both planes")),
		blame("--metrics-token", checkStaticTokens(c.MetricsToken)),
		blame("--trusted-proxies", badProxies),
		checkQuota("ip", c.IPRate, c.IPBurst),
		checkQuota("actor", c.ActorRate, c.ActorBurst),
		c.checkFiles(),
		blame("--timeout", unless(c.Timeout > 0, "must be above 0")),
		blame("--functions-timeout", unless(c.FunctionsTimeout > 0, "must be above 0")),
		blame("--idle-timeout", unless(c.IdleTimeout > 0, "must be above 0")),
		blame("--drain-delay", unless(c.DrainDelay >= 0, "must not be negative")),
		blame("--drain-timeout", unless(c.DrainTimeout == nil || *c.DrainTimeout > 0, "must be above 0")),
	)
}

// blame puts a flag's name before each line of err.
func blame(flag string, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(flag + ": " + strings.ReplaceAll(err.Error(), "\n", "\n"+flag+": "))
}

func unless(right bool, complaint string) error {
	if right {
		return nil
	}
	return errors.New(complaint)
}

func splitAddr(addr string) (host string, port int, err error) {
	host, portText, err := net.SplitHostPort(addr)
	number, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return "", 0, fmt.Errorf("%q must be a host and a port, such as 127.0.0.1:8080", addr)
	}
	return host, int(number), nil
}

func (c *config) checkAddr(addr string) error {
	host, _, err := splitAddr(addr)
	if err != nil {
		return err
	}
	return c.checkDemoHost(host)
}

// checkDemoHost keeps the demo's printed keys and sample backends to this machine.
func (c *config) checkDemoHost(host string) error {
	ip, err := netip.ParseAddr(host)
	return unless(!c.Demo || strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback(),
		"must be a loopback address with --demo, such as 127.0.0.1")
}

func (c *config) checkNATS() error {
	if c.NATSURL == "" {
		if c.NATSAddr == "" {
			return nil
		}
		return blame("--nats-addr", c.checkAddr(c.NATSAddr))
	}
	faults := []error{blame("--nats-addr", unless(c.NATSAddr == "", "is for the embedded server, which --nats-url turns off"))}
	for server := range strings.SplitSeq(c.NATSURL, ",") {
		if server = strings.TrimSpace(server); !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		// The URL may hold a password, so no message quotes it.
		u, err := url.Parse(server)
		if err != nil || u.Hostname() == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) {
			return blame("--nats-url", errors.New("must be like nats://127.0.0.1:4222"))
		}
		faults = append(faults, blame("--nats-url", c.checkDemoHost(u.Hostname())))
	}
	return errors.Join(faults...)
}

func (c *config) checkFiles() error {
	var badScanner error
	if c.ClamdAddr != "" {
		_, badScanner = clamd.New(clamd.Config{Addr: c.ClamdAddr})
	}
	return errors.Join(
		blame("--max-file-size", unless(c.MaxFileSize > 0 && c.MaxFileSize <= 1<<50, "must be from 1 byte to 1 PiB")),
		blame("--upload-ttl", unless(c.UploadTTL > 0, "must be above 0")),
		blame("--link-secret", unless(!slices.ContainsFunc(c.LinkSecret, func(s string) bool { return len(s) < 32 }),
			"must have at least 32 bytes")),
		blame("--public-url", unless(checkUpstream(c.PublicURL) == nil && !strings.ContainsAny(c.PublicURL, "?# "),
			"must be like https://api.example.com")),
		blame("--clamd-addr", badScanner),
	)
}

func checkUpstream(address string) error {
	if address == "" {
		return nil
	}
	if strings.Contains(address, ",") {
		return errors.New("takes one URL")
	}
	_, err := transport.NewPool(transport.PoolConfig{}).Target(address)
	return err
}

func checkSigning(who string, keys secrets, jwksURL string) error {
	flag := "--" + who + "-jwt-secret"
	switch {
	case len(keys) == 0 && jwksURL == "":
		return nil
	case len(keys) > 0 && jwksURL != "":
		return blame(flag, fmt.Errorf("give it or --%s-jwks-url, not both", who))
	case jwksURL != "":
		flag = "--" + who + "-jwks-url"
	}
	_, err := auth.NewUserJWT(auth.JWTConfig{Secrets: keys, JWKSURL: jwksURL})
	return blame(flag, errors.Unwrap(err))
}

func checkStaticTokens(tokens secrets) (err error) {
	if len(tokens) > 0 {
		_, err = auth.RequireToken(tokens...)
	}
	return err
}

func checkQuota(who string, rate float64, burst int) error {
	if err := (ratelimit.Quota{Rate: rate, Burst: 1}).Validate(); err != nil {
		return blame("--"+who+"-rate", err)
	}
	return blame("--"+who+"-burst", ratelimit.Quota{Rate: rate, Burst: burst}.Validate())
}

// proxies takes a bare address as the network of that address alone.
func (c *config) proxies() ([]netip.Prefix, error) {
	var networks []netip.Prefix
	for _, text := range c.TrustedProxies {
		network, err := netip.ParsePrefix(text)
		if addr, notBare := netip.ParseAddr(text); notBare == nil {
			network, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%q must be an address or a network, such as 10.0.0.0/8", text)
		}
		networks = append(networks, network)
	}
	return networks, nil
}
