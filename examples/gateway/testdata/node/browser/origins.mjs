import assert from 'node:assert/strict'
import { describe, it } from 'node:test'
import { asUser, fetchIn, given, open } from './setup.mjs'

const asOwner = { Authorization: `Bearer ${given.consoleToken}`, 'X-Project-Id': given.project }

// Resolves to the echo of one message, or to "refused".
function echoIn(page, url, token) {
  return page.evaluate(([url, token]) => new Promise((resolve) => {
    const socket = new WebSocket(url.replace('http', 'ws'), ['bearer', token])
    socket.onopen = () => socket.send('echo')
    socket.onmessage = ({ data }) => resolve(data)
    socket.onerror = () => resolve('refused')
  }), [url, token])
}

describe('a foreign origin', () => {
  it('calls the data plane', async (t) => {
    const { page } = await open(t, given.foreignSite)
    const answer = await fetchIn(page, `${given.data}/v1/functions/hello`, {
      method: 'PUT', headers: { ...asUser, 'Content-Type': 'application/json', 'X-Client-Info': 'test' }, body: '{"a":1}',
    })
    const { caller, body } = JSON.parse(answer.text)
    assert.deepEqual([answer.status, caller.id, body], [200, 'demo-user', '{"a":1}'])
    assert.equal(await echoIn(page, `${given.data}/v1/realtime/ws?apikey=${given.anonKey}`, given.userToken), 'echo')
  })

  it("reads the data plane's refusals", async (t) => {
    const { page } = await open(t, given.foreignSite)
    const refused = async (status, code, path, options) => {
      const answer = await fetchIn(page, given.data + path, options)
      assert.equal(answer.status, status, `${path}: ${JSON.stringify(answer)}`)
      const problem = JSON.parse(answer.text)
      assert.deepEqual([problem.code, problem.request_id], [code, answer.headers['x-request-id']])
      return answer.headers
    }
    assert.ok((await refused(401, 'missing_key', '/v1/functions/hello'))['www-authenticate'])
    await refused(403, 'forbidden', '/v1/db/sql', { headers: asUser })
    await refused(404, 'not_found', '/nothing', { headers: asUser })
    await refused(413, 'body_too_large', '/v1/functions/hello', { method: 'POST', headers: asUser, body: 'x'.repeat((1 << 20) + 1) })

    const manage = (method, path, body) => fetch(given.management + path, {
      method, headers: { Authorization: asOwner.Authorization }, body: JSON.stringify(body),
    })
    const { id, keys } = await (await manage('POST', '/v1/orgs/org_demo/projects', { name: 'One call', engine: 'postgres' })).json()
    t.after(() => manage('DELETE', `/v1/projects/${id}`))
    await manage('PATCH', `/v1/operator/projects/${id}`, { rate: 0.001, burst: 1 })
    await refused(503, 'no_target', '/v1/db/todos', { headers: { apikey: keys.anon } })
    const headers = await refused(429, 'rate_limited', '/v1/db/todos', { headers: { apikey: keys.anon } })
    assert.ok(headers['retry-after'] > 0 && headers.ratelimit && headers['ratelimit-policy'], JSON.stringify(headers))
  })

  it('reads nothing from the management plane, even with a token, where a console does', async (t) => {
    const { page: foreign } = await open(t, given.foreignSite)
    const { page: console } = await open(t, given.consoleSite)
    for (const [path, headers, status] of [
      ['/health', {}, 200], ['/v1/projects', {}, 401], ['/v1/projects', asOwner, 200],
      ['/v1/functions/hello', asOwner, 200], ['/v1/files/blobs/objects', asOwner, 200], ['/v1/realtime/sse?count=1', asOwner, 200],
    ]) {
      assert.equal((await fetchIn(console, given.management + path, { headers })).status, status, path)
      assert.deepEqual(await fetchIn(foreign, given.management + path, { headers }), { blocked: true }, path)
    }
  })

  it('opens no WebSocket to the management plane, even with a token, where a console does', async (t) => {
    const url = `${given.management}/v1/realtime/ws?project_id=${given.project}`
    const { page } = await open(t, given.consoleSite)
    assert.equal(await echoIn(page, url, given.consoleToken), 'echo')
    await page.goto(given.foreignSite)
    assert.equal(await echoIn(page, url, given.consoleToken), 'refused')
  })
})
