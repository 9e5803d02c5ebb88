import { startBreaker } from './breaker.js'
import { openSession, session } from './gateway.js'
import { startLimit } from './limit.js'
import { startLive } from './live.js'
import { startPlanes } from './planes.js'
import { startUpload } from './upload.js'
import { $, notify, reporting } from './view.js'

// Pasting the whole address over a part of it changes only the fragment, which loads nothing.
addEventListener('hashchange', () => location.reload())

reporting(async () => {
  await openSession()
  if (!session.userToken || !session.consoleToken) {
    notify('With a JWKS the gateway cannot sign tokens for this page, so the calls that need one are refused.')
  }
  document.querySelector('main').hidden = false
  $('data-address').textContent = session.data
  $('management-address').textContent = session.management
  startLimit()
  startLive()
  startUpload()
  await Promise.all([startPlanes(), startBreaker()])
})()
