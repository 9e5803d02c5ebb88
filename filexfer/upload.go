package filexfer

import (
	"crypto/rand"
	"regexp"
	"strings"
	"time"
)

// endedFor is how long an upload that has ended still answers.
const endedFor = 24 * time.Hour

type state string

const (
	active    state = "active"
	completed state = "completed"
	aborted   state = "aborted"
	expired   state = "expired"
)

// upload is the record of one upload, and of the object that it becomes. Its
// exported fields are stored, and are part of the record format.
type upload struct {
	id, project, class, owner string
	version                   int64
	// was and held are the state and the reservation of that version.
	was  state
	held int64
	// limit is the project's, for the next put only.
	limit *int64

	State    state    `json:"state"`
	Metadata metadata `json:"metadata"`
	// OneShot uploads are finished by their own request, or not at all.
	OneShot bool `json:"one_shot,omitempty"`
	// Size is nil while the length is deferred.
	Size     *int64 `json:"size"`
	Offset   int64  `json:"offset"`
	Segments int64  `json:"segments"`
	// HashState is SHA-256 after Offset bytes, as crypto/sha256 marshals it.
	HashState []byte `json:"hash_state,omitempty"`

	// The writer of Epoch may commit while Writing is set, and no other ever may.
	Epoch   int64 `json:"epoch"`
	Writing bool  `json:"writing,omitempty"`
	// Claim is the offset up to which that writer has reserved storage, while there is no Size.
	Claim int64 `json:"claim,omitempty"`
	// MinFileCharge is the configuration's, as it was at the creation.
	MinFileCharge int64 `json:"min_reserved,omitempty"`
	// Untidy means that there may be blobs to delete.
	Untidy bool `json:"untidy,omitempty"`

	SHA256    string     `json:"sha256,omitempty"`
	MediaType string     `json:"media_type,omitempty"`
	Rejection *rejection `json:"rejection,omitempty"`

	CreatedAt   time.Time `json:"created_at"`
	CompletedAt time.Time `json:"completed_at,omitzero"`
	// ExpiresAt is the end of an active upload, or of an object's retention.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// EndedAt is when its bytes stopped being wanted.
	EndedAt time.Time `json:"ended_at,omitzero"`
	// RetryAt is when the sweeper next tries what has been left undone.
	RetryAt time.Time `json:"retry_at,omitzero"`
}

type rejection struct {
	Status  int    `json:"status"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

var idPattern = regexp.MustCompile(`^[a-z2-7]{26}$`)

// newID returns 130 random bits. In a public class the id is all that guards an object.
func newID() string { return strings.ToLower(rand.Text()) }

// plausible keeps a record that is JSON, but not one of ours, from being acted on.
func (u *upload) plausible() bool {
	if u.Offset < 0 || u.Size != nil && u.Offset > *u.Size {
		return false
	}
	switch u.State {
	case active:
		return !u.ended() && !u.ExpiresAt.IsZero() && (u.Offset == 0 || u.HashState != nil)
	case completed:
		return u.Size != nil && u.Offset == *u.Size
	case aborted, expired:
		return u.ended()
	}
	return false
}

func (u *upload) ended() bool { return !u.EndedAt.IsZero() }

// finishing reports whether every byte is there, and the checks are still to pass.
func (u *upload) finishing() bool {
	return u.State == active && !u.OneShot && u.Size != nil && u.Offset == *u.Size
}

func (u *upload) available() bool { return u.State == completed && !u.ended() }

// reserved is what the upload adds to its project's total. It follows from the rest
// of the record, so it cannot be given back twice, or forgotten.
func (u *upload) reserved() int64 {
	switch {
	case u.ended():
		return 0
	case u.Size != nil:
		return max(*u.Size, u.MinFileCharge)
	case u.Writing:
		return max(u.Offset, u.Claim, u.MinFileCharge)
	}
	return max(u.Offset, u.MinFileCharge)
}

func (u *upload) availability() string {
	switch {
	case u.available():
		return "available"
	case u.Rejection != nil:
		return "rejected"
	case u.finishing():
		return "pending"
	}
	return "none"
}

// fence keeps the current writer, if there is one, from ever committing again.
func (u *upload) fence() {
	u.Untidy, u.Writing = u.Untidy || u.Writing, false
}

// end gives the bytes up, and with them what the client said about them.
func (u *upload) end(s state, at time.Time) {
	u.State, u.EndedAt, u.Writing, u.Untidy = s, at, false, true
	u.Metadata, u.HashState, u.RetryAt = metadata{}, nil, time.Time{}
}

// lapse applies the passing of time, so that nothing depends on the sweeper's pace.
func (u *upload) lapse(now time.Time) {
	if u.ended() || u.ExpiresAt.IsZero() || now.Before(u.ExpiresAt) {
		return
	}
	if u.State == active {
		u.State = expired
	}
	u.end(u.State, u.ExpiresAt)
}

// due is when the sweeper next has work, or zero for never.
func (u *upload) due() time.Time {
	switch {
	case u.ended() && !u.Untidy:
		return u.EndedAt.Add(endedFor)
	case u.ended():
		return later(u.EndedAt, u.RetryAt)
	case u.finishing(), u.Untidy && u.available():
		if next := later(u.CreatedAt, u.RetryAt); u.ExpiresAt.IsZero() || next.Before(u.ExpiresAt) {
			return next
		}
	}
	return u.ExpiresAt
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
