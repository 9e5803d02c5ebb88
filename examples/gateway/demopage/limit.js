import { call, manage, session } from './gateway.js'
import { $, reporting, show, sleep } from './view.js'

const name = 'Small plan'
const count = 20

// A project of its own keeps the small plan from the other panels and the curl lines.
async function keyOfSmallProject() {
  const { projects } = await manage('GET', '/v1/projects')
  const { id } = projects.find((project) => project.org === session.org && project.name === name)
    ?? await manage('POST', `/v1/orgs/${session.org}/projects`, { name, engine: 'postgres' })
  await manage('PATCH', `/v1/operator/projects/${id}`, { rate: 1, burst: 10 })
  // A key is shown only once, so each visit needs another. The grace is for other tabs.
  const { key } = await manage('POST', `/v1/projects/${id}/keys/rotate`, { role: 'anon', grace_seconds: 600 })
  return key
}

function freshChips() {
  const chips = Array.from({ length: count }, () => document.createElement('li'))
  $('limit-answers').replaceChildren(...chips)
  return chips
}

function describe(refusal) {
  const headers = ['Retry-After', 'RateLimit', 'RateLimit-Policy'].filter((header) => refusal.headers.has(header))
  return [refusal.summary, ...headers.map((header) => `${header}: ${refusal.headers.get(header)}`)].join('\n')
}

let apikey, sending

async function sendBurst() {
  apikey ??= await keyOfSmallProject()
  show($('limit-status'), '')
  show($('limit-refusal'), '')
  const answers = await Promise.all(freshChips().map(async (chip, i) => {
    await sleep(i * 40)
    const answer = await call('GET', `${session.data}/v1/functions/hello`, { apikey })
    show(chip, `${answer.status}`, answer.tone)
    if (!answer.ok) show($('limit-refusal'), describe(answer))
    if (answer.status === 401) apikey = undefined
    return answer
  }))
  const admitted = answers.filter((answer) => answer.ok).length
  show($('limit-status'), `${admitted} admitted, ${count - admitted} refused`)
}

export function startLimit() {
  freshChips()
  $('limit-send').addEventListener('click', reporting(() => (sending ??= sendBurst().finally(() => { sending = undefined }))))
}
