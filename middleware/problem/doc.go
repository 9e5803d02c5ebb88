// Package problem writes errors as RFC 9457 application/problem+json.
//
// A body has a stable code for programs, a message for people, and the request's
// id. The cause of an error goes to the access log and never to the client.
package problem
