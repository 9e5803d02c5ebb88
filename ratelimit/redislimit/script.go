package redislimit

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/binary"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/biplane/biplane/ratelimit"
)

//go:embed window.lua
var windowLua string

// bucket is a key in Redis, with the quota to hold it to.
type bucket struct {
	name  string
	quota ratelimit.Quota
}

// ask is a number of requests for one bucket.
type ask struct {
	bucket
	count uint32
}

// answer admits the first requests of an ask. The zero value is no answer.
type answer struct {
	given      bool
	admitted   uint32
	retryAfter time.Duration
}

// script runs window.lua.
type script struct {
	source, hash string
	client       redis.UniversalClient
	own          *ownClient                          // Nil unless Connect made the client.
	cluster      atomic.Pointer[redis.ClusterClient] // Nil for a single server.
}

func newScript(client redis.UniversalClient, source string) *script {
	s := &script{source: source, hash: redis.NewScript(source).Hash(), client: client}
	if own, ok := client.(*ownClient); ok {
		s.own, s.client = own, own.UniversalClient
	}
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		s.cluster.Store(cluster)
	}
	return s
}

// run charges each ask at most once. With an error, some may still be answered.
func (s *script) run(ctx context.Context, asks []ask) ([]answer, error) {
	answers := make([]answer, len(asks))
	if cluster := s.cluster.Load(); cluster != nil && len(asks) > 1 {
		return answers, s.runEach(ctx, cluster, asks, answers)
	} else if cluster != nil {
		return answers, s.runTogether(ctx, cluster, asks, answers)
	}
	err := s.runTogether(ctx, s.client, asks, answers)
	if s.own != nil && s.own.spare != nil && fromCluster(err) {
		s.cluster.Store(s.own.spare)
		return s.run(ctx, asks)
	}
	return answers, err
}

// fromCluster reports whether a node of a cluster declined to run a command.
func fromCluster(err error) bool {
	return redis.HasErrorPrefix(err, "MOVED") || redis.HasErrorPrefix(err, "CROSSSLOT")
}

func (s *script) runTogether(ctx context.Context, client redis.UniversalClient, asks []ask, answers []answer) error {
	cmd := newCall(ctx, "evalsha", s.hash, asks)
	err := client.Process(ctx, cmd)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		cmd = newCall(ctx, "eval", s.source, asks)
		err = client.Process(ctx, cmd)
	}
	if err != nil {
		return err
	}
	return cmd.read(answers)
}

// runEach pipelines a call for each key, since one call cannot span slots.
func (s *script) runEach(ctx context.Context, cluster *redis.ClusterClient, asks []ask, answers []answer) error {
	calls := make([]call, len(asks))
	pipe := cluster.Pipeline()
	for i := range asks {
		calls[i] = newCall(ctx, "evalsha", s.hash, asks[i:i+1])
		_ = pipe.Process(ctx, calls[i]) // This only queues.
	}
	_, _ = pipe.Exec(ctx) // Each call keeps its own error.
	for i := range calls {
		if redis.HasErrorPrefix(calls[i].Err(), "NOSCRIPT") {
			calls[i] = newCall(ctx, "eval", s.source, asks[i:i+1])
			_ = pipe.Process(ctx, calls[i])
		}
	}
	_, _ = pipe.Exec(ctx)
	var err error
	for i := range calls {
		err = cmp.Or(err, calls[i].read(answers[i:i+1]))
	}
	return err
}

// call is one run of the script.
type call struct{ *redis.IntSliceCmd }

// NoRetry keeps go-redis from sending the call again when its reply is lost.
func (call) NoRetry() bool { return true }

func newCall(ctx context.Context, command, script string, asks []ask) call {
	args := append(make([]any, 0, len(asks)+4), command, script, len(asks))
	packed := make([]byte, 0, 16*len(asks))
	for _, a := range asks {
		args = append(args, a.name)
		packed = binary.BigEndian.AppendUint64(packed, math.Float64bits(microseconds(a.quota)))
		packed = binary.BigEndian.AppendUint32(packed, uint32(a.quota.Burst)) //nolint:gosec // A valid burst is at most 10⁹.
		packed = binary.BigEndian.AppendUint32(packed, a.count)
	}
	cmd := redis.NewIntSliceCmd(ctx, append(args, packed)...)
	cmd.SetFirstKeyPos(3)
	return call{cmd}
}

// microseconds returns the quota's window, rounded up. Rounding to nanoseconds
// first keeps five a minute from coming to 60.000001 s.
func microseconds(q ratelimit.Quota) float64 {
	return math.Ceil(math.Round(float64(q.Burst)/q.Rate*1e9) / 1e3)
}

func (c call) read(answers []answer) error {
	reply, err := c.Result()
	if err != nil {
		return err
	}
	if len(reply) != 2*len(answers) {
		return fmt.Errorf("the script returned %d numbers for %d keys", len(reply), len(answers))
	}
	for i := range answers {
		admitted := uint32(reply[2*i]) //nolint:gosec // It is at most the ask's count.
		answers[i] = answer{true, admitted, time.Duration(reply[2*i+1]) * time.Microsecond}
	}
	return nil
}
