// Package storetest is the conformance suite for filexfer's stores. A store that
// passes it can stand in for any other.
package storetest
