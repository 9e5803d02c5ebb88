import { session } from './gateway.js'
import { $, log, show } from './view.js'

let stream, socket

function stopStream(why, tone) {
  stream.close()
  stream = undefined
  log($('sse-log'), why, tone)
  show($('sse-toggle'), 'Start the stream')
}

function startStream() {
  // An EventSource cannot set headers, so this route takes the anon key in its query.
  stream = new EventSource(`${session.data}/v1/realtime/sse?count=100000&apikey=${session.anonKey}`)
  stream.addEventListener('tick', ({ type, data }) => log($('sse-log'), `${type} ${data}`, 'good'))
  stream.addEventListener('error', () => stopStream('the stream ended', 'bad'))
  show($('sse-toggle'), 'Stop the stream')
}

// Resolves to the open socket, or to nothing if it was refused.
function connect() {
  const url = `${session.data.replace('http', 'ws')}/v1/realtime/ws?apikey=${session.anonKey}`
  // Nor can a WebSocket: the user's token goes as a subprotocol.
  const opening = new WebSocket(url, session.userToken ? ['bearer', session.userToken] : [])
  opening.addEventListener('message', ({ data }) => log($('ws-log'), `← ${data}`, 'good'))
  return new Promise((resolve) => {
    opening.addEventListener('open', () => {
      log($('ws-log'), 'connected')
      resolve(opening)
    })
    // The gateway closes a socket that stays silent for its idle timeout.
    opening.addEventListener('close', () => {
      log($('ws-log'), 'closed; Send connects again', 'warn')
      socket = undefined
      resolve()
    })
  })
}

async function send(event) {
  event.preventDefault()
  const text = $('ws-text').value
  const open = await (socket ??= connect())
  if (!open) return
  open.send(text)
  log($('ws-log'), `→ ${text}`)
}

export function startLive() {
  $('sse-toggle').addEventListener('click', () => (stream ? stopStream('stopped') : startStream()))
  $('ws-form').addEventListener('submit', send)
}
