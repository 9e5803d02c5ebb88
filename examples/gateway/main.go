// Gateway is Biplane's reference gateway: a data plane and a management plane in
// front of services on NATS and HTTP, with organisations, projects and API keys in
// SQLite. Run it as it is, or copy this folder and make it your own.
//
//	go run ./examples/gateway --demo
//
// To read it, start with routes.go, then serve.go.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/alecthomas/kong"
)

type commandLine struct {
	Config config `embed:""`

	Serve  serveCommand  `cmd:"" default:"1" help:"Run the gateway. This is the default."`
	Token  tokenCommand  `cmd:"" help:"Print a console or user JWT, for development."`
	Routes routesCommand `cmd:"" help:"Print both planes' chains and routes."`
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		for line := range strings.Lines(err.Error()) {
			fmt.Fprintln(os.Stderr, "gateway:", strings.TrimSuffix(line, "\n"))
		}
		os.Exit(1)
	}
}

func run(args []string) error {
	if err := tidyVariables(); err != nil {
		return err
	}
	var cli commandLine
	parser, err := kong.New(&cli, kong.Name("gateway"), kong.DefaultEnvars("GATEWAY"),
		kong.Description("An API gateway with a data plane and a management plane."))
	if err != nil {
		return err
	}
	command, err := parser.Parse(args)
	if err != nil {
		return err
	}
	if err := cli.Config.check(); err != nil {
		return err
	}
	return command.Run(&cli.Config)
}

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
