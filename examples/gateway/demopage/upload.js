// The tus protocol by hand, to show its requests. An application would use tus-js-client.
import { accepted, call, credentials, session } from './gateway.js'
import { $, log, reporting, show, sleep } from './view.js'

const KiB = 1024
const MiB = 1024 * KiB
const steps = 40

// The upload that is not finished: its file, its id once it has one, and while it runs, its controller.
let upload

function sampleFile() {
  const blocks = Array.from({ length: 160 }, () => crypto.getRandomValues(new Uint8Array(64 * KiB)))
  return new File(blocks, 'sample.bin')
}

function amount(bytes) {
  if (bytes < KiB) return `${bytes} B`
  return bytes < MiB ? `${(bytes / KiB).toFixed(1)} KiB` : `${(bytes / MiB).toFixed(1)} MiB`
}

function showProgress(file, offset) {
  Object.assign($('upload-progress'), { max: file.size || 1, value: offset })
  show($('upload-amount'), `${amount(offset)} of ${amount(file.size)}`)
}

async function request(method, path, signal, headers, body) {
  const all = { ...credentials.user(), 'Tus-Resumable': '1.0.0', ...headers }
  const answer = await call(method, `${session.data}/v1/files/blobs${path}`, all, { body, signal })
  const offset = answer.headers.get('Upload-Offset')
  const route = path.replace(/(?<=^\/\w+\/\w{6})\w+/, '…')
  log($('upload-log'), `${method} ${route} ${answer.summary}${offset ? `, offset ${offset}` : ''}`, answer.tone)
  return accepted(answer)
}

async function create(file, signal) {
  const name = btoa(String.fromCharCode(...new TextEncoder().encode(file.name)))
  const answer = await request('POST', '/uploads', signal, { 'Upload-Length': file.size, 'Upload-Metadata': `filename ${name}` })
  return answer.headers.get('Location').split('/').pop()
}

async function sendRest({ file, id }, signal) {
  const chunkSize = Math.min(Math.max(Math.ceil(file.size / steps), 256 * KiB), 64 * MiB)
  // Only the gateway knows how much of a chunk that was cut has arrived.
  let answer = await request('HEAD', `/uploads/${id}`, signal)
  show($('upload-status'), `Sending ${file.name} from byte ${answer.headers.get('Upload-Offset')}.`)
  for (;;) {
    const offset = Number(answer.headers.get('Upload-Offset'))
    showProgress(file, offset)
    if (offset === file.size) return
    await sleep(120)
    const headers = { 'Content-Type': 'application/offset+octet-stream', 'Upload-Offset': offset }
    answer = await request('PATCH', `/uploads/${id}`, signal, headers, file.slice(offset, offset + chunkSize))
  }
}

async function verdict(file, etag) {
  if (file.size > 256 * MiB) return 'Stored.' // A browser hashes only what it holds in memory.
  const digest = new Uint8Array(await crypto.subtle.digest('SHA-256', await file.arrayBuffer()))
  const hex = Array.from(digest, (byte) => byte.toString(16).padStart(2, '0')).join('')
  return etag === `"${hex}"` ? 'Stored, and its SHA-256 matches.' : 'Stored, but its SHA-256 differs.'
}

async function finish({ file, id }, signal) {
  const object = await request('HEAD', `/objects/${id}`, signal)
  const link = await request('POST', `/objects/${id}/links`, signal, { 'Content-Type': 'application/json' }, '{"ttl_seconds":3600}')
  const text = await verdict(file, object.headers.get('ETag'))
  signal.throwIfAborted()
  Object.assign($('upload-progress'), { max: 1, value: 1 })
  Object.assign($('upload-link'), { href: link.json.url, hidden: false })
  show($('upload-status'), text)
  show($('upload-toggle'), 'Upload a sample')
  upload = undefined
}

function pause(text) {
  upload.running.abort()
  upload.running = undefined
  show($('upload-status'), text)
  show($('upload-toggle'), 'Resume')
}

async function run(mine) {
  mine.running = new AbortController()
  const { signal } = mine.running
  show($('upload-toggle'), 'Pause')
  try {
    mine.id ??= await create(mine.file, signal)
    await sendRest(mine, signal)
    await finish(mine, signal)
  } catch (error) {
    if (signal.aborted) return
    pause(error.message)
    // One that was refused or has ended cannot be resumed.
    if (!mine.id || [404, 410].includes(error.cause?.status)) {
      upload = undefined
      show($('upload-toggle'), 'Upload a sample')
    }
  }
}

function begin(file) {
  upload?.running?.abort()
  upload = { file }
  $('upload-link').hidden = true
  $('upload-log').replaceChildren()
  show($('upload-status'), '')
  showProgress(file, 0)
  return run(upload)
}

export function startUpload() {
  $('upload-toggle').addEventListener('click', reporting(() => {
    if (!upload) return begin(sampleFile())
    return upload.running ? pause('Paused. Resume asks the gateway where to go on.') : run(upload)
  }))
  $('upload-choose').addEventListener('click', () => $('upload-file').click())
  $('upload-file').addEventListener('change', reporting(({ target }) => {
    const [file] = target.files
    target.value = '' // So that the same file can be chosen again.
    return file && begin(file)
  }))
}
