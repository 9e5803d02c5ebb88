// A service that answers Biplane's NATS envelope, as docs/nats-envelope.md describes it.
// Replace handle with your own, and keep the rest.
import { connect, headers } from "@nats-io/transport-node"

// handle sends the body back, as many times as the query asks. It may be async.
function handle(request, body) {
  const query = new URLSearchParams(request.query)
  const times = query.get("times") ?? "1"
  if (!/^\d$/.test(times)) return problem(400, "invalid_field", "times must be one digit.")
  return {
    status: 200,
    headers: {
      "Content-Type": request.headers?.["Content-Type"] ?? ["application/octet-stream"],
      "X-Greeting": [`Hello, ${request.caller.id || "stranger"}`],
    },
    body: Buffer.concat(Array(Number(times)).fill(body)),
  }
}

const subject = process.env.SUBJECT ?? "svc.echo"
const nats = await connect({
  servers: process.env.NATS_URL ?? "127.0.0.1:4222",
  token: process.env.NATS_TOKEN,
  maxReconnectAttempts: -1,
})

// Outside the queue group, each instance would get every request.
nats.subscribe(subject, {
  queue: subject,
  callback: (error, message) => (error ? console.error(error) : answer(message).catch(console.error)),
})
await nats.flush()
console.log(`serving ${subject}`)

async function answer(message) {
  const request = envelopeOf(message)
  if (request?.v !== 1) return send(message, problem(400, "bad_envelope", "This service reads envelope version 1."))
  if (Date.now() > request.deadline) return // Its client has been given 504.
  try {
    send(message, await handle(request, message.data))
  } catch (error) {
    console.error(request.request_id, error)
    send(message, problem(500, "internal", "The service failed."))
  }
}

function envelopeOf(message) {
  try {
    return JSON.parse(message.headers.get("Biplane-Request"))
  } catch {
    return null
  }
}

function send(message, { body = Buffer.alloc(0), ...reply }) {
  const envelope = headers()
  envelope.set("Biplane-Response", asciiJSON({ v: 1, ...reply }))
  // The limit counts the envelope too. With no reply, the client would wait out its budget.
  if (envelope.encode().length + body.length > nats.info.max_payload) {
    return send(message, problem(502, "reply_too_large", "The reply does not fit a NATS message."))
  }
  message.respond(body, { headers: envelope })
}

function problem(status, code, message) {
  const body = Buffer.from(JSON.stringify({ status, code, message }))
  return { status, headers: { "Content-Type": ["application/problem+json"] }, body }
}

// NATS headers are ASCII, and JSON.stringify leaves other characters as they are.
function asciiJSON(value) {
  return JSON.stringify(value).replace(/[^ -~]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`)
}
