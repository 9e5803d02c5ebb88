import { accepted, call, credentials, manage, session } from './gateway.js'
import { $, log, reporting, show, sleep } from './view.js'

const tones = { closed: 'good', 'half-open': 'warn', open: 'bad' }

let stopped = false
let watching

async function readState() {
  const { breakers } = await manage('GET', '/v1/operator/breakers')
  // A target gets its breaker at its first call.
  const state = breakers.find(({ target }) => target.endsWith('svc.notifications'))?.state ?? 'closed'
  show($('breaker-state'), state, tones[state])
  return state
}

async function callService() {
  const answer = await call('GET', `${session.data}/v1/notifications/inbox`, credentials.anon())
  const open = answer.json?.code === 'circuit_open'
  const wait = open ? `, next probe in ${answer.headers.get('Retry-After')} s` : ''
  log($('breaker-log'), `${answer.summary} in ${answer.ms} ms${wait}`, open ? 'warn' : answer.tone)
  return { answered: answer.ok, open }
}

// Calls until the service is back, and no longer: an idle page leaves the gateway's log alone.
async function watch() {
  for (;;) {
    const { answered, open } = await callService()
    const state = await readState()
    if (answered && state === 'closed' && !stopped) return
    await sleep(open ? 1000 : 250)
    // The probe would end this state before anyone had seen it.
    if (state !== 'closed' && await readState() === 'half-open') await sleep(700)
  }
}

async function setStopped(stop) {
  accepted(await call(stop ? 'DELETE' : 'PUT', '/service', credentials.ticket()))
  stopped = stop
  show($('breaker-toggle'), stop ? 'Start the service' : 'Stop the service')
  await (watching ??= watch().finally(() => { watching = undefined }))
}

export async function startBreaker() {
  $('breaker-toggle').addEventListener('click', reporting(() => setStopped(!stopped)))
  // An earlier visit may have left the service stopped.
  if (session.consoleToken) await setStopped(false)
}
