import { call, credentials, session } from './gateway.js'
import { $, reporting, show } from './view.js'

const { anon, user, console: owner } = credentials

const calls = [
  { plane: 'data', label: 'Anonymous', path: '/v1/functions/hello', with: 'the anon key', headers: anon },
  { plane: 'data', label: 'Signed in', path: '/v1/functions/hello', with: "the anon key and a user's token", headers: user },
  { plane: 'data', label: 'Database', path: '/v1/db/todos?done=eq.false', with: 'the anon key', headers: anon },
  {
    plane: 'data', label: 'Try a console token', path: '/v1/functions/hello', with: 'the anon key and a console token',
    headers: () => ({ ...anon(), ...owner() }),
  },
  {
    plane: 'management', label: 'As the owner', path: '/v1/functions/hello', with: 'a console token',
    headers: () => ({ ...owner(), 'X-Project-Id': session.project }),
  },
  { plane: 'management', label: 'Projects', path: '/v1/projects', with: 'a console token', headers: owner },
  { plane: 'management', label: "Try a user's token", path: '/v1/projects', with: "the anon key and a user's token", headers: user },
]

let current

async function send(button, request) {
  current?.removeAttribute('aria-current')
  current = button
  button.setAttribute('aria-current', 'true')
  show($('call-request'), `GET ${request.path}, with ${request.with}`)
  show($('call-status'), '…')
  show($('call-body'), '')

  const answer = await call('GET', session[request.plane] + request.path, request.headers())
  if (current !== button) return
  show($('call-status'), `${answer.summary} from the ${request.plane} plane, in ${answer.ms} ms`, answer.tone)
  show($('call-body'), answer.json ? JSON.stringify(answer.json, null, 2) : answer.text)
}

export function startPlanes() {
  const buttons = calls.map((request) => {
    const button = show(document.createElement('button'), request.label)
    button.className = 'quiet'
    button.addEventListener('click', reporting(() => send(button, request)))
    $(`${request.plane}-calls`).append(button)
    return button
  })
  return send(buttons[0], calls[0])
}
