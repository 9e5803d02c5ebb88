package natsrpc

// Waiting returns how many requests the client holds an entry for.
func (c *Client) Waiting() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.waiting)
}
