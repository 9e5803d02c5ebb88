// The page's way to the gateway: fetch, with the credentials of each plane.

export const session = {}

const bearer = (token) => ({ Authorization: `Bearer ${token}` })

export const credentials = {
  anon: () => ({ apikey: session.anonKey }),
  user: () => ({ apikey: session.anonKey, ...bearer(session.userToken) }),
  console: () => bearer(session.consoleToken),
  ticket: () => bearer(location.hash.slice(1)),
}

// Gives any answer, a refusal too, read to its end. It throws only when there is none.
export async function call(method, url, headers, { body, signal } = {}) {
  const started = performance.now()
  try {
    const response = await fetch(url, { method, headers, body, signal, cache: 'no-store' })
    const text = await response.text()
    const json = text && /json/.test(response.headers.get('Content-Type')) ? JSON.parse(text) : undefined
    const { ok, status } = response
    return {
      ok, status, text, json,
      headers: response.headers,
      ms: Math.round(performance.now() - started),
      summary: ok ? `${status}` : `${status} ${json?.code ?? ''}`.trim(),
      tone: ok ? 'good' : 'bad',
    }
  } catch (cause) {
    throw new Error(`No answer from ${new URL(url, location).origin}. If the gateway has been started again, open its new address.`, { cause })
  }
}

export function accepted(answer) {
  if (answer.ok) return answer
  throw new Error(`The gateway answered ${answer.summary}. ${answer.json?.message ?? ''}`, { cause: answer })
}

// Calls the management API as the demo's owner, who is an operator too.
export async function manage(method, path, body) {
  const headers = { ...credentials.console(), ...(body && { 'Content-Type': 'application/json' }) }
  return accepted(await call(method, session.management + path, headers, { body: JSON.stringify(body) })).json
}

export async function openSession() {
  const answer = location.hash && await call('GET', '/session', credentials.ticket())
  if (!answer.ok) throw new Error('Open the whole address that the gateway printed, with the part after the #.')
  Object.assign(session, answer.json)
}
