package filexfer

import "sync/atomic"

// Stats is what one [Service] has done since it started. Each change of an upload is
// counted by the instance that stored it, so the figures of a fleet add up. One whose
// commit was never answered is not counted.
type Stats struct {
	// UploadsRejected were refused for their content, once all of it had arrived.
	UploadsCreated, UploadsCompleted, UploadsRejected, UploadsExpired int64
	// BytesReceived are files' bytes, whether or not they were kept. BytesSent are the
	// bodies of downloads.
	BytesReceived, BytesSent int64
	// ActiveWriters is how many requests are bringing bytes now. It alone can fall.
	ActiveWriters int64
	FailedSweeps  int64
}

type counters struct {
	created, completed, rejected, expired atomic.Int64
	received, sent                        atomic.Int64
	failedSweeps                          atomic.Int64
}

// Stats takes no lock, and asks no store.
func (s *Service) Stats() Stats {
	c := &s.counts
	return Stats{
		UploadsCreated: c.created.Load(), UploadsCompleted: c.completed.Load(),
		UploadsRejected: c.rejected.Load(), UploadsExpired: c.expired.Load(),
		BytesReceived: c.received.Load(), BytesSent: c.sent.Load(),
		ActiveWriters: s.writers.active.Load(), FailedSweeps: c.failedSweeps.Load(),
	}
}

// note counts the step from the version that u was read as, to u as it has just been stored.
func (c *counters) note(u *upload) {
	switch {
	case u.version == 0:
		c.created.Add(1)
	case u.was != active:
	case u.State == completed:
		c.completed.Add(1)
	case u.State == expired:
		c.expired.Add(1)
	case u.Rejection != nil:
		c.rejected.Add(1)
	}
}
