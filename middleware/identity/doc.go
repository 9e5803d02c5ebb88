// Package identity says who is calling: the caller, the client's address and the
// request's id. The stages of a plane fill these in, and handlers read them with
// [From]. Behind a natsrpc responder the same call gives what the gateway sent.
package identity
