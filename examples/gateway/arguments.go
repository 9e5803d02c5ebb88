package main

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// tidyVariables trims our variables, and takes an empty one as not set, which is
// how Compose and Helm pass a setting that was left out.
func tidyVariables() error {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if !strings.HasPrefix(name, "GATEWAY_") {
			continue
		}
		err := os.Unsetenv(name)
		if value = strings.TrimSpace(value); value != "" {
			err = os.Setenv(name, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// unknownVariables names those that look like ours and match no flag. They are only
// warned of, because Kubernetes makes some, such as GATEWAY_PORT, for a Service of that name.
func unknownVariables(flags []*kong.Flag) []string {
	var unknown []string
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "GATEWAY_") && !slices.ContainsFunc(flags, func(f *kong.Flag) bool { return slices.Contains(f.Envs, name) }) {
			unknown = append(unknown, name)
		}
	}
	return unknown
}

var (
	flagName   = regexp.MustCompile(`^--[a-z0-9-]+(=|$)`)
	secretFlag = regexp.MustCompile(`secret|token|url|creds|key`)
)

// withoutValues hides what could be a secret in the parser's error, which quotes a
// misplaced argument whole: any long one, and all that follows a flag that takes secrets.
func withoutValues(err error, args []string) error {
	text, secret := err.Error(), false
	for _, arg := range args {
		name := flagName.FindString(arg)
		if name != "" {
			secret = secretFlag.MatchString(name)
		}
		switch value := strings.ToValidUTF8(arg[len(name):], ""); {
		case len(value) >= 16:
			text = strings.ReplaceAll(text, arg[len(name):], "...")
		case secret && value != "": // Only as a word, since it may be part of another by chance.
			text = regexp.MustCompile(`([ "])`+regexp.QuoteMeta(value)+`([",]|$)`).ReplaceAllString(text, "$1...$2")
		}
	}
	return errors.New(text)
}
