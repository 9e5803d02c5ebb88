package record

import "runtime"

// Crowded says that more requests are open than the cores can keep up with.
func (rec *Record) Crowded() { rec.crowded = true }

// Yield lets the other requests of a crowd catch up. It is called between the stretches
// of a request's way: parsing, the chain, each write, and relaying. Many requests then
// run one stretch in a row, while its code is in the processor's caches, and their
// writes find the peer still awake. With no crowd, or no record, it does nothing.
func (rec *Record) Yield() {
	if rec != nil && rec.crowded {
		runtime.Gosched()
	}
}
