// Uploads one file with tus-js-client, and prints how that went as JSON.
//
// The argument is JSON too: the client's own options, and
//   file    what to upload
//   stream  give it as a stream of unknown length
//   stop    "abort" or "terminate", after the first chunk
const fs = require('node:fs')
const { PassThrough } = require('node:stream')
const tus = require('tus-js-client')

const { file, stream, stop, ...options } = JSON.parse(process.argv[2])
const answers = []

function report(outcome, error) {
  const result = { outcome, url: upload.url, answers, error: error?.message }
  process.stdout.write(JSON.stringify(result), () => process.exit())
}

const source = fs.createReadStream(file)
const upload = new tus.Upload(stream ? source.pipe(new PassThrough()) : source, {
  retryDelays: Array(300).fill(100),
  ...options,
  onAfterResponse(request, response) {
    answers.push(`${request.getMethod()} ${response.getStatus()} ${response.getHeader('Upload-Offset') ?? '-'}`)
  },
  onChunkComplete() {
    if (stop) upload.abort(stop === 'terminate').then(() => report('stopped'), (error) => report('failure', error))
  },
  onSuccess: () => report('success'),
  onError: (error) => report('failure', error),
})
upload.start()
