package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/biplane/biplane/filexfer"
)

type routesCommand struct{}

// Run prints the routes. It needs no real secret or store, so it leaves the state folder alone.
func (routesCommand) Run(cfg *config) error {
	if err := cfg.fillSecrets(func(string) (string, error) { return newSecret(), nil }); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "gateway-routes")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch) //nolint:errcheck // It holds nothing.

	cfg.S3URL = ""
	g := newGateway(cfg, slog.New(slog.DiscardHandler))
	defer g.close()
	blobs, err := g.openBlobs(context.Background(), stateDir(scratch))
	if err != nil {
		return err
	}
	if err := g.startFiles(context.Background(), blobs, filexfer.NewMemoryStore()); err != nil {
		return err
	}
	if err := g.buildPlanes(); err != nil {
		return err
	}
	fmt.Printf("%s\n%s", g.data.Describe(), g.management.Describe())
	return nil
}
