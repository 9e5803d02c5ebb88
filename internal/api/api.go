// Package api helps exported types to stay compatible.
package api

// Growable is the type of a blank field that keeps programs from comparing a config or
// writing it without field names. A field of any type can then be added to it.
type Growable [0]func()
